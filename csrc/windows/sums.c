/* Centres go through the weights as z = W_A a and delta = W_B d + (W_B - W_A) a, and rests through
 * the magnitudes of the same. Generators go as z = W_A a and y = W_B b.
 *
 * Soundness. Each computed number is a sum of at most 2 * fan_in products, with one more rounding
 * in W_B - W_A. So the errors of a form's centre and of all its generators add up to at most
 * gamma * sum(|w| * (|centre| + swing)) over its sources. Delta's generators have the errors of
 * both z's and y's; with |W_A| <= |W_B| + |W_B - W_A| and b = a + d, the same holds for them once
 * d's swing is taken to include a's twice. A summary's rest includes gamma times that bracket
 * (outputs.c), and the product itself carries it here. What is left to pay for is the rounding of
 * the rest, of the bias and its addition, and underflow, which RD_TINY covers.
 *
 * The summary also carries plain intervals, by the argument of intervals.c. They come first, so
 * that the neurons which they show to be dead get no generators. */
#include "windows/sums.h"

#include <limits.h>

#include "passes/intervals.h"
#include "windows/wiring.h"

/* Some neurons of one site, on their way through the weights. */
typedef struct {
    rd_workspace *w;
    rd_hand *hand;
    const rd_stage *stage;
    int *neurons, count;
    const rd_wiring *wiring;
    int links;                     /* of all terms */
    rd_slot *(*in)[2];             /* for each of those, the two blocks that are read there */
    rd_strip *strips;              /* scratch */
    const rd_bundle **next, **end; /* for each link, the bundles still to come */
} site_job;

static bool wire(site_job *j) {
    rd_lease *scratch = &j->hand->scratch;
    j->wiring =
        rd_wire(j->w, j->hand, scratch, j->w->stage, j->neurons, j->count, j->w->forward_slot);
    j->links = 0;
    for (int t = 0; t < j->stage->term_count && j->wiring; t++)
        j->links += j->wiring[t].link_count;
    j->in = rd_lease_take(scratch, (size_t)j->links * sizeof *j->in);
    j->strips = RD_LEASE(scratch, j->links, rd_strip);
    j->next = RD_LEASE(scratch, j->links, const rd_bundle *);
    j->end = RD_LEASE(scratch, j->links, const rd_bundle *);
    return j->wiring && j->in && j->strips && j->next && j->end;
}

#define EACH_LINK(j)                                                                               \
    for (int t = 0, l = 0; t < (j)->stage->term_count; t++)                                        \
        for (const rd_link *link = (j)->wiring[t].links, *last = link + (j)->wiring[t].link_count; \
             link != last; link++, l++)

static int list_strips(site_job *j, const rd_wiring *wiring, int first_link, int which) {
    int count = 0;
    for (int l = 0; l < wiring->link_count; l++) {
        const rd_link *link = &wiring->links[l];
        j->strips[count] = (rd_strip){j->in[first_link + l][which], link->pins, link->count};
        count += j->strips[count].block != NULL;
    }
    return count;
}

/* Add to `out` one of the three matrices, times one of the two blocks that each link reads. */
static void multiply(site_job *j, rd_product product, int matrix, int which, rd_slot *out) {
    const rd_bundle_kernels *kernels = j->w->kernels;
    for (int t = 0, l = 0; t < j->stage->term_count; l += j->wiring[t++].link_count) {
        const double *weights = j->w->map->floors[j->w->stage].matrix[t][matrix];
        const rd_wiring *wiring = &j->wiring[t];
        int strips = weights ? list_strips(j, wiring, l, which) : 0;
        if (strips > 0 && wiring->own)
            kernels->full(product, out, wiring->own, wiring->own_count, j->strips, strips, weights);
        else if (strips > 0)
            kernels->sparse(product, out, j->strips, strips, weights);
    }
}

/* ---- Summaries ---- */

static void learn_interval(site_job *j, int i, int quantity, double centre, double radius,
                           double mass, double underflow) {
    int k = j->w->stage;
    double gamma = rd_sum_error(j->w->model->layout[k].fan_in);
    double bias = rd_bias(j->stage, quantity, i), error = gamma * (mass + radius + fabs(bias));
    rd_neuron *n = &rd_neurons(j->w->bounder, k)[i];
    rd_improve(&n->mass[quantity], (mass + underflow) * (1 + 2 * gamma));
    rd_learn(j->w->bounder, k, i, quantity,
             rd_widen((rd_range){centre + bias, centre + bias}, radius + error));
}

/* |W_B| |b| is at most the other two masses together, since b = a + d and W_B = W_A + the change.
 */
static void learn_intervals(site_job *j, int i, const double *z, const double *delta,
                            double underflow) {
    learn_interval(j, i, RD_A, z[RD_RANGE_CENTRE], z[RD_RANGE_RADIUS], z[RD_RANGE_MASS], underflow);
    if (j->stage->shared)
        return;
    learn_interval(j, i, RD_B, delta[RD_B_CENTRE], delta[RD_B_RADIUS],
                   z[RD_RANGE_MASS] + delta[RD_RANGE_MASS], underflow);
    learn_interval(j, i, RD_DELTA, delta[RD_RANGE_CENTRE], delta[RD_RANGE_RADIUS],
                   delta[RD_RANGE_MASS], underflow);
    rd_learn_maximum(j->w->bounder, j->w->stage, i);
    rd_reconcile(&rd_neurons(j->w->bounder, j->w->stage)[i]);
}

static rd_form form_of(const double *sums, double bias, double gamma) {
    double rest = sums[RD_FORM_REST] * (1 + 2 * gamma) + gamma * fabs(bias) + RD_TINY;
    return (rd_form){sums[RD_FORM_CENTRE] + bias, rest, 0};
}

/* Bound the listed neurons by intervals. Those that are not dead stay listed, and get forms. */
static bool summarise(site_job *j, rd_site *site) {
    int k = j->w->stage, fan_in = j->w->model->layout[k].fan_in;
    rd_slot *out[2] = {rd_new_block(&j->hand->scratch, j->count),
                       rd_new_block(&j->hand->scratch, j->count)};
    if (!out[RD_OWN] || !out[RD_CHANGE] || !wire(j))
        return false;
    double largest = 0, gamma = rd_sum_error(fan_in);
    EACH_LINK(j) {
        const rd_site *source = &j->w->sites[link->site];
        j->in[l][RD_OWN] = source->summary[RD_OWN];
        j->in[l][RD_CHANGE] = j->stage->shared ? NULL : source->summary[RD_CHANGE];
        largest = rd_max(largest, source->largest);
    }
    multiply(j, RD_INTERVAL, RD_A, RD_OWN, out[RD_OWN]);
    multiply(j, RD_INTERVAL, RD_DELTA, RD_OWN, out[RD_CHANGE]);
    multiply(j, RD_INTERVAL, RD_B, RD_CHANGE, out[RD_CHANGE]);
    for (int p = 0; p < j->count; p++) {
        const double *z = out[RD_OWN][p].lane, *delta = out[RD_CHANGE][p].lane;
        int i = j->neurons[p];
        learn_intervals(j, i, z, delta, RD_TINY + 2 * (double)FLT_MIN * fan_in * largest);
        site->neurons[site->count] = i;
        site->forms[site->count][RD_OWN] = form_of(z, rd_bias(j->stage, RD_A, i), gamma);
        site->forms[site->count][RD_CHANGE] = form_of(delta, rd_bias(j->stage, RD_DELTA, i), gamma);
        site->count += !rd_is_dead(j->stage->kind, &rd_neurons(j->w->bounder, k)[i]);
    }
    return true;
}

/* ---- Generators ---- */

/* Point `in` at the blocks of the lowest id that any link has left, and return that id. */
static int next_bundle(site_job *j, bool *enters_a) {
    int id = INT_MAX;
    for (int l = 0; l < j->links; l++) {
        if (j->next[l] != j->end[l] && j->next[l]->id < id)
            id = j->next[l]->id;
    }
    *enters_a = false;
    for (int l = 0; l < j->links; l++) {
        const rd_bundle *read =
            j->next[l] != j->end[l] && j->next[l]->id == id ? j->next[l]++ : NULL;
        j->in[l][RD_A] = read ? read->in[RD_A] : NULL;
        j->in[l][RD_B] = read ? read->in[RD_B] : NULL;
        *enters_a |= j->in[l][RD_A] != NULL;
    }
    return id;
}

static bool multiply_bundles(site_job *j, rd_site *site) {
    rd_lease *lease = &j->hand->stages[j->w->stage];
    size_t most = 0;
    EACH_LINK(j) {
        const rd_site *source = &j->w->sites[link->site];
        j->next[l] = source->bundles;
        j->end[l] = source->bundles + source->bundle_count;
        most += (size_t)source->bundle_count;
    }
    most = most < (size_t)j->w->bundles ? most : (size_t)j->w->bundles;
    site->bundles = RD_LEASE(lease, most + rd_room_for_births(site->count), rd_bundle);
    bool enters_a;
    for (int id; !rd_is_cut_short(j->w) && (id = next_bundle(j, &enters_a)) < INT_MAX;) {
        rd_slot *z = enters_a ? rd_new_block(lease, site->count) : NULL;
        rd_slot *y = j->stage->shared ? z : rd_new_block(lease, site->count);
        site->bundles[site->bundle_count++] = (rd_bundle){id, {z, y}};
        if (z)
            multiply(j, RD_PLAIN, RD_A, RD_A, z);
        if (y && y != z)
            multiply(j, RD_PLAIN, RD_B, RD_B, y);
    }
    return !rd_is_cut_short(j->w);
}

static rd_range range_of(rd_range centre, double swing, double rest) {
    return rd_widen(centre, rd_above(swing + rest, swing + rest));
}

static void learn_forms(site_job *j, int i, rd_form forms[2], const double swings[3]) {
    rd_bounder *b = j->w->bounder;
    int k = j->w->stage;
    rd_form *z = &forms[RD_OWN], *delta = &forms[RD_CHANGE];
    rd_range of_z = {z->centre, z->centre}, of_delta = {delta->centre, delta->centre};
    z->swing = swings[RD_A];
    delta->swing = swings[RD_DELTA];
    rd_learn(b, k, i, RD_A, range_of(of_z, z->swing, z->rest));
    if (j->stage->shared)
        return;
    rd_learn(b, k, i, RD_B, range_of(rd_add(of_z, of_delta), swings[RD_B], z->rest + delta->rest));
    rd_learn(b, k, i, RD_DELTA, range_of(of_delta, delta->swing, delta->rest));
    rd_reconcile(&rd_neurons(b, k)[i]);
}

/* ---- One site ---- */

/* A neuron that a split has made dead still needs its masses and its noise, once. */
static int list_undecided(site_job *j, int s) {
    const rd_sites *map = j->w->map;
    const rd_neuron *neurons = rd_neurons(j->w->bounder, j->w->stage);
    int count = 0;
    for (int p = map->start[s]; p < map->start[s + 1]; p++) {
        const rd_neuron *n = &neurons[j->neurons[count] = map->neurons[p]];
        count += !(rd_is_dead(j->stage->kind, n) && n->mass[RD_A] < INFINITY &&
                   n->noise[RD_A] < INFINITY && n->noise[RD_B] < INFINITY);
    }
    return count;
}

static void form_site(rd_workspace *w, rd_hand *hand, int s, const void *unused) {
    (void)unused;
    int undecided[RD_LARGEST_SITE];
    site_job j = {.w = w, .hand = hand, .stage = &w->model->stages[w->stage], .neurons = undecided};
    j.count = list_undecided(&j, s);
    rd_site *site = rd_open_site(w, hand, s, j.count);
    if (!site || !summarise(&j, site))
        return;
    bool is_wired = site->count == j.count;
    j.neurons = site->neurons;
    j.count = site->count;
    if (!(is_wired || wire(&j)) || !multiply_bundles(&j, site))
        return;
    double (*swings)[3] = rd_swings(w, hand, site, 0, site->bundle_count);
    for (int p = 0; p < site->count && swings; p++)
        learn_forms(&j, site->neurons[p], site->forms[p], swings[p]);
}

void rd_form_sums(rd_workspace *w) {
    enum { PER_NEURON = 200, LIKELY_BUNDLES = 8 };
    rd_each_site(w, PER_NEURON + LIKELY_BUNDLES * w->model->layout[w->stage].fan_in, form_site,
                 NULL);
}
