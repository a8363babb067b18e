/* Each output is a slab of its sums (band.h). The slab's own error, and the sums' rests and noise,
 * either stay in the output's rest or become a new generator. A rest is free, but grows with the
 * magnitudes of all later weights; a generator costs products, and grows only as the network does.
 *
 * Soundness. An error of at most E is E * e for some e in [-1, 1], so it may be called a generator,
 * and any generators may be merged into a rest by their magnitudes. Which is done affects tightness
 * alone. The new centre and generators take three roundings each, of terms whose magnitudes add up
 * to `size` below; rd_above pays for those. */
#include "windows/outputs.h"

#include "windows/band.h"
#include "windows/sums.h"

/* A rest becomes a generator once it is this share of the generators beside it. */
static const double RIPE_SHARE = 1.0 / 64;

/* Errors below these shares of a sum stay in the rest: those that a neuron adds, and those that it
 * only passes on. */
static const double LEAST_NEW = 0x1p-40, LEAST_PASSED_ON = 0x1p-24;

/* A stage is narrow if a merge leaves this many times fewer generators. Generators are merged once
 * they cost PATIENCE times the budget, or half that for a first merge at a narrow stage. */
static const double NARROW_RATIO = 3, PATIENCE = 4;

/* The blocks of one stage stay within about this many bytes. */
static const double MOST_BYTES = 384 << 20;

typedef struct rd_plan {
    rd_band band;
    double rest[2]; /* of the outputs, but for rounding and for `born` */
    double born[2]; /* the magnitudes of its new generators, or 0 */
} plan;

/* What is decided for a whole stage. */
typedef struct {
    bool merges, has_births;
} policy;

static void form_input_site(rd_workspace *w, rd_hand *hand, int s, const void *unused) {
    (void)unused;
    int first = w->map->start[s], count = w->map->start[s + 1] - first;
    rd_site *site = rd_open_site(w, hand, s, count);
    if (!site)
        return;
    site->bundles = RD_LEASE(&hand->stages[0], rd_room_for_births(count), rd_bundle);
    for (site->count = 0; site->count < count; site->count++) {
        int i = site->neurons[site->count] = w->map->neurons[first + site->count];
        rd_range x = w->bounder->box[i];
        site->forms[site->count][RD_OWN] = (rd_form){rd_centre(x), rd_radius(x), 0};
        site->forms[site->count][RD_CHANGE] = (rd_form){0, 0, 0};
    }
}

void rd_form_inputs(rd_workspace *w) { rd_each_site(w, 10, form_input_site, NULL); }

/* ---- Plans ---- */

static int count_lasting(const rd_workspace *w, const rd_site *site) {
    int count = 0;
    while (count < site->bundle_count && site->bundles[count].id < w->lasting)
        count++;
    return count;
}

/* Move all but the lasting generators into the rests. */
static void merge_bundles(rd_workspace *w, rd_hand *hand, rd_site *site) {
    int lasting = count_lasting(w, site);
    double (*kept)[3] = rd_swings(w, hand, site, 0, lasting);
    double (*merged)[3] = rd_swings(w, hand, site, lasting, site->bundle_count);
    site->bundle_count = lasting;
    for (int p = 0; p < site->count && kept && merged; p++) {
        for (int part = RD_OWN; part <= RD_CHANGE; part++) {
            rd_form *form = &site->forms[p][part];
            int quantity = part == RD_OWN ? RD_A : RD_DELTA;
            double rest = form->rest + merged[p][quantity];
            *form = (rd_form){form->centre, rd_above(rest, rest), kept[p][quantity]};
        }
    }
}

static double carried(rd_slab slab, double of_z, double of_delta) {
    return (slab.on_z == 0 ? 0 : fabs(slab.on_z) * of_z) +
           (slab.on_delta == 0 ? 0 : fabs(slab.on_delta) * of_delta);
}

static plan make_plan(const rd_workspace *w, int i, const rd_form forms[2]) {
    const rd_stage *stage = &w->model->stages[w->stage];
    const rd_neuron *n = &rd_neurons(w->bounder, w->stage)[i];
    rd_form z = forms[RD_OWN], delta = forms[RD_CHANGE];
    z.rest += n->noise[RD_A];
    delta.rest += n->noise[RD_A] + n->noise[RD_B];
    bool is_straight = rd_is_identity(stage->kind, n);
    double share = is_straight && w->stage > 0 ? LEAST_PASSED_ON : LEAST_NEW;
    double least_a = share * rd_magnitude(n->sum[RD_A]) + 0x1p-300;
    double least_d = share * rd_magnitude(n->sum[RD_DELTA]) + LEAST_NEW / share * least_a;
    bool a_is_ripe = z.rest > least_a && z.rest > RIPE_SHARE * z.swing;

    plan p = {.band = {.a = {.on_z = 1}, .d = {.on_delta = 1}}};
    if (!(is_straight && z.rest <= z.swing && delta.rest <= delta.swing))
        p.band = rd_band_of(stage->kind, n, z.rest, delta.rest, !a_is_ripe);
    if (rd_is_flat(w->bounder, w->stage, i))
        p.band = (rd_band){p.band.a, rd_constant_slab(n->sum[RD_DELTA]), false};
    if (stage->shared)
        p.band = (rd_band){.a = p.band.a};
    rd_slab a = p.band.a, d = p.band.d;
    double rest_a = carried(a, z.rest, 0), rest_d = carried(d, z.rest, delta.rest);
    bool d_is_ripe = rest_d > least_d && rest_d > RIPE_SHARE * carried(d, z.swing, delta.swing);

    *(a.error > least_a || a_is_ripe ? p.born : p.rest) += a.error;
    *(a_is_ripe ? p.born : p.rest) += rest_a;
    (d.error > least_d || d_is_ripe ? p.born : p.rest)[RD_CHANGE] = d.error + rest_d;
    for (int part = RD_OWN; part <= RD_CHANGE; part++) {
        if (!(p.born[part] < INFINITY)) {
            p.rest[part] += p.born[part];
            p.born[part] = 0;
        }
    }
    return p;
}

static void plan_site(rd_workspace *w, rd_hand *hand, int s, const void *context) {
    const rd_neuron *neurons = rd_neurons(w->bounder, w->stage);
    rd_site *site = &w->sites[s];
    if (((const policy *)context)->merges)
        merge_bundles(w, hand, site);
    site->plans = RD_LEASE(&hand->stages[w->stage], site->count, plan);
    for (int p = 0; p < site->count && site->plans; p++) {
        const rd_neuron *n = &neurons[site->neurons[p]];
        bool is_dead = rd_is_dead(w->model->stages[w->stage].kind, n);
        site->plans[p] =
            is_dead ? (plan){.born = {0}} : make_plan(w, site->neurons[p], site->forms[p]);
        for (int part = RD_OWN; part <= RD_CHANGE; part++)
            site->births[part] += site->plans[p].born[part] > 0;
    }
}

/* ---- Carrying them out ---- */

static rd_slot mixed(double on_z, const rd_slot *z, double on_y, const rd_slot *y) {
    rd_slot result = {{0}};
    for (int lane = 0; lane < RD_LANES && on_z != 0; lane++)
        result.lane[lane] = on_z * z->lane[lane];
    for (int lane = 0; lane < RD_LANES && on_y != 0; lane++)
        result.lane[lane] += on_y * y->lane[lane];
    return result;
}

/* b = a + d, and delta = y - z. */
static void apply_slopes(rd_site *site, const int *slots, int count) {
    static const rd_slot zero;
    for (rd_bundle *bundle = site->bundles; bundle != site->bundles + site->bundle_count;
         bundle++) {
        rd_slot *z = bundle->in[RD_A], *y = bundle->in[RD_B];
        for (const int *p = slots; p != slots + count; p++) {
            rd_slab a = site->plans[*p].band.a, d = site->plans[*p].band.d;
            if (y != z)
                y[*p] = mixed(a.on_z + d.on_z - d.on_delta, z ? z + *p : &zero, d.on_delta, y + *p);
            if (z)
                z[*p] = mixed(a.on_z, z + *p, 0, &zero);
        }
    }
}

/* Enter a new generator into one network at one neuron. Births come in rising order. */
static void enter(rd_lease *lease, rd_site *site, int generator, int side, int p, double size) {
    int id = generator / RD_LANES;
    if (site->bundle_count == 0 || site->bundles[site->bundle_count - 1].id != id)
        site->bundles[site->bundle_count++] = (rd_bundle){.id = id};
    rd_slot **block = &site->bundles[site->bundle_count - 1].in[side];
    if (*block || (*block = rd_new_block(lease, site->count)))
        (*block)[p].lane[generator % RD_LANES] = size;
}

/* A generator of a is one of b too, unless d takes it back. */
static void give_birth(rd_workspace *w, rd_lease *lease, rd_site *site, int part) {
    for (int p = 0, generator = site->first_birth[part]; p < site->count; p++) {
        double size = site->plans[p].born[part];
        if (!(size > 0))
            continue;
        if (part == RD_OWN)
            enter(lease, site, generator, RD_A, p, size);
        if (part == RD_CHANGE || !site->plans[p].band.shares)
            enter(lease, site, generator, RD_B, p, size);
        if (w->stage == 0 && generator < RD_LASTING_INPUTS)
            w->input_of_lane[generator] = site->neurons[p];
        generator++;
    }
}

/* Write an output's form into its summary. The rest includes what the next product's rounding can
 * cost, as sums.c needs; `beside` is the size of what else is rounded with it. */
static void summarise_form(double *lanes, rd_slab slab, const rd_form sums[2], double rest,
                           double beside, double gamma) {
    rd_form z = sums[RD_OWN], delta = sums[RD_CHANGE];
    double size = carried(slab, fabs(z.centre) + z.swing, fabs(delta.centre) + delta.swing) +
                  fabs(slab.offset) + beside;
    lanes[RD_FORM_CENTRE] = slab.offset + (slab.on_z == 0 ? 0 : slab.on_z * z.centre) +
                            (slab.on_delta == 0 ? 0 : slab.on_delta * delta.centre);
    lanes[RD_FORM_REST] = rd_above(rest + gamma * size, rest + size);
}

static double summarise_ranges(double *own, double *change, rd_kind kind, const rd_neuron *n) {
    rd_range out[3];
    rd_outputs(kind, n, out);
    rd_narrow(&out[RD_B], rd_add(out[RD_A], out[RD_DELTA]));
    own[RD_RANGE_CENTRE] = rd_centre(out[RD_A]);
    own[RD_RANGE_RADIUS] = rd_radius(out[RD_A]);
    own[RD_RANGE_MASS] = rd_magnitude(out[RD_A]);
    change[RD_RANGE_CENTRE] = rd_centre(out[RD_DELTA]);
    change[RD_RANGE_RADIUS] = rd_radius(out[RD_DELTA]);
    change[RD_RANGE_MASS] = rd_magnitude(out[RD_DELTA]);
    change[RD_B_CENTRE] = rd_centre(out[RD_B]);
    change[RD_B_RADIUS] = rd_radius(out[RD_B]);
    return own[RD_RANGE_MASS] + change[RD_RANGE_MASS] + rd_magnitude(out[RD_B]);
}

static void summarise(rd_workspace *w, rd_site *site, int p, bool has_births) {
    const rd_neuron *n = &rd_neurons(w->bounder, w->stage)[site->neurons[p]];
    double *own = site->summary[RD_OWN][p].lane, *change = site->summary[RD_CHANGE][p].lane;
    double gamma = rd_sum_error(w->map->floors[w->stage].longest_sum);
    plan planned = site->plans[p];
    if (planned.band.shares && planned.born[RD_OWN] > 0)
        planned.born[RD_CHANGE] += planned.born[RD_OWN];
    else if (planned.band.shares)
        planned.rest[RD_CHANGE] += planned.band.a.error;
    for (int part = RD_OWN; part <= RD_CHANGE && !has_births; part++)
        planned.rest[part] += planned.born[part];
    summarise_form(own, planned.band.a, site->forms[p], planned.rest[RD_OWN], planned.born[RD_OWN],
                   gamma);
    rd_slab all = {fabs(planned.band.a.on_z) + fabs(planned.band.d.on_z) +
                       fabs(planned.band.d.on_delta),
                   0, 0, 0};
    double of_a = carried(all, site->forms[p][RD_OWN].swing, 0) + planned.born[RD_OWN];
    summarise_form(change, planned.band.d, site->forms[p], planned.rest[RD_CHANGE],
                   planned.born[RD_CHANGE] + 2 * of_a, gamma);
    double size = summarise_ranges(own, change, w->model->stages[w->stage].kind, n);
    site->largest = rd_max(site->largest, size);
}

static bool changes_nothing(const rd_band *band, bool shared) {
    return band->a.on_z == 1 && (shared || (band->d.on_z == 0 && band->d.on_delta == 1));
}

static void finish_site(rd_workspace *w, rd_hand *hand, int s, const void *context) {
    const rd_stage *stage = &w->model->stages[w->stage];
    const rd_neuron *neurons = rd_neurons(w->bounder, w->stage);
    int *slots = w->forward_slot + w->model->layout[w->stage].first;
    bool has_births = ((const policy *)context)->has_births;
    rd_site *site = &w->sites[s];
    for (int part = RD_OWN; part <= RD_CHANGE; part++) {
        if (!(site->summary[part] = rd_new_block(&hand->stages[w->stage], site->count)))
            return;
    }
    for (int p = w->map->start[s]; p < w->map->start[s + 1]; p++)
        slots[w->map->neurons[p]] = -1;
    int changed[RD_LARGEST_SITE], count = 0;
    for (int p = 0; p < site->count; p++) {
        if (rd_is_dead(stage->kind, &neurons[site->neurons[p]]))
            continue;
        slots[site->neurons[p]] = changed[count] = p;
        count += !changes_nothing(&site->plans[p].band, stage->shared);
        summarise(w, site, p, has_births);
    }
    apply_slopes(site, changed, count);
    for (int part = RD_OWN; part <= RD_CHANGE && has_births; part++)
        give_birth(w, &hand->stages[w->stage], site, part);
}

/* ---- The stage ---- */

/* Blocks per neuron: those that could be merged, or those that are about to be born. */
static double load(const rd_workspace *w, bool of_births) {
    const rd_floor *floor = &w->map->floors[w->stage];
    double slots = 0;
    for (const rd_site *site = w->sites + floor->first; site != w->sites + floor->end; site++) {
        int births = 2 * site->births[RD_OWN] + site->births[RD_CHANGE];
        double blocks = of_births ? (double)births / RD_LANES
                                  : 2.0 * (site->bundle_count - count_lasting(w, site));
        slots += blocks * site->count;
    }
    return slots / w->model->stages[w->stage].width;
}

/* Whether later stages can carry so many blocks, with this many slots for each in the next ones. */
static bool is_affordable(const rd_workspace *w, double blocks, double slots, double budget) {
    return blocks * w->map->floors[w->stage].later_products <= budget &&
           blocks * slots * sizeof(rd_slot) <= MOST_BYTES;
}

/* A merge loses how the neurons move together, and they get up to two new generators each. So it
 * waits for a narrow stage, where that leaves few, unless the cost gets out of hand. */
static bool should_merge(const rd_workspace *w) {
    const rd_floor *floor = &w->map->floors[w->stage];
    double blocks = load(w, false), live = 0;
    for (int s = floor->first; s < floor->end; s++)
        live += w->sites[s].count;
    bool is_narrow = NARROW_RATIO * 2 * live < (double)(w->bundles - w->first_held) * RD_LANES;
    double budget = w->budget * (is_narrow && !w->has_merged ? PATIENCE / 2 : PATIENCE);
    return !is_affordable(w, blocks, floor->reader_width, budget);
}

static void number_births(rd_workspace *w) {
    const rd_floor *floor = &w->map->floors[w->stage];
    for (int part = RD_OWN; part <= RD_CHANGE; part++) {
        int next = w->bundles * RD_LANES;
        for (rd_site *site = w->sites + floor->first; site != w->sites + floor->end; site++) {
            site->first_birth[part] = next;
            next += site->births[part];
        }
        w->bundles = (next + RD_LANES - 1) / RD_LANES;
    }
}

bool rd_form_outputs(rd_workspace *w) {
    enum { PER_NEURON = 100 };
    policy p = {.merges = should_merge(w)};
    rd_each_site(w, PER_NEURON, plan_site, &p);
    if (rd_is_cut_short(w))
        return false;
    double reach = w->map->floors[w->stage].reader_reach;
    bool lasts = w->stage == 0 && w->model->inputs <= RD_LASTING_INPUTS && w->budget > 0;
    p.has_births = lasts || is_affordable(w, load(w, true), reach, w->budget);
    if (p.merges)
        w->first_held = w->bundles;
    if (p.has_births)
        number_births(w);
    if (lasts)
        w->lasting = w->bundles;
    rd_each_site(w, PER_NEURON, finish_site, &p);
    w->has_merged |= p.merges || !p.has_births;
    return p.merges || !p.has_births;
}
