#include "windows/rows.h"

#include "passes/planes.h"
#include "windows/wiring.h"

/* List a site's live neurons, the bent ones first. */
static void list_live(const rd_workspace *w, rd_site *site, int *live) {
    const rd_neuron *neurons = rd_neurons(w->bounder, w->stage);
    rd_kind kind = w->model->stages[w->stage].kind;
    for (int straight = 0; straight < 2; straight++) {
        site->bent = site->live;
        for (int p = 0; p < site->count; p++) {
            const rd_neuron *n = &neurons[site->neurons[p]];
            bool is_straight =
                rd_is_identity(kind, n) && !rd_is_flat(w->bounder, w->stage, site->neurons[p]);
            if (!rd_is_dead(kind, n) && is_straight == straight)
                live[site->live++] = site->neurons[p];
        }
    }
}

static void prepare_site(rd_workspace *w, rd_hand *hand, int s, const void *unused) {
    (void)unused;
    int live[RD_LARGEST_SITE], *slots = w->backward_slot + w->model->layout[w->stage].first;
    rd_site *site = &w->sites[s];
    list_live(w, site, live);
    for (int p = w->map->start[s]; p < w->map->start[s + 1]; p++)
        slots[w->map->neurons[p]] = -1;
    for (int p = 0; p < site->live; p++)
        slots[live[p]] = p;
    site->wiring = rd_wire(w, hand, &hand->pass, w->stage, live, site->live, w->backward_slot);
    site->planes = RD_LEASE(&hand->pass, site->live * RD_PLANE_SIZE, double);
    if (site->planes)
        site->underflow =
            rd_write_planes(w->bounder, w->stage, live, site->bent, site->live, site->planes);
}

void rd_prepare_rows(rd_workspace *w) {
    enum { PER_NEURON = 50 };
    rd_each_site(w, PER_NEURON, prepare_site, NULL);
}

/* A site's block for one part, cleared if the rows have not been there. */
static rd_slot *visit(rd_lanes *rows, int k, int s, int part) {
    rd_hand *hand = rows->hand;
    rd_visit *v = &hand->visits[s];
    if (v->on[part])
        return v->on[part];
    v->on[part] = rd_new_block(&hand->scratch, rows->workspace->sites[s].live);
    if (v->on[part] && !v->on[!part]) {
        v->previous = hand->last_visited[k];
        hand->last_visited[k] = s;
    }
    return v->on[part];
}

rd_slot *rd_coefficients_of(rd_lanes *rows, int k, int neuron, int part) {
    const rd_workspace *w = rows->workspace;
    int index = w->model->layout[k].first + neuron, slot = w->backward_slot[index];
    rd_slot *block = slot < 0 ? NULL : visit(rows, k, w->map->site_of[index], part);
    return block ? block + slot : NULL;
}

/* One product: `in` times one of a term's matrices, into one part of each site that it reads. */
static void push(rd_lanes *rows, int source, const rd_wiring *wiring, const rd_slot *in,
                 const double *weights, int part) {
    const rd_bundle_kernels *kernels = rows->workspace->kernels;
    if (!in || !weights)
        return;
    rows->hand->products += wiring->products;
    for (const rd_link *link = wiring->links; link != wiring->links + wiring->link_count; link++) {
        rd_slot *out = visit(rows, source, link->site, part);
        if (out && wiring->own)
            kernels->full(RD_PLAIN, out, link->pins, link->count,
                          &(rd_strip){in, wiring->own, wiring->own_count}, 1, weights);
        else if (out)
            kernels->sparse(RD_TRANSPOSED, out, &(rd_strip){in, link->pins, link->count}, 1,
                            weights);
    }
}

static void push_terms(rd_lanes *rows, int k, const rd_wiring *wiring, rd_slot *const on[2]) {
    const rd_model *model = rows->workspace->model;
    for (int t = 0; t < model->stages[k].term_count; t++) {
        const double *const *matrix = rows->workspace->map->floors[k].matrix[t];
        int source = model->stages[k].terms[t].source;
        push(rows, source, &wiring[t], on[RD_OWN], matrix[rows->pass == RD_B], RD_OWN);
        /* delta = (W_B - W_A) a + W_B d, and d is 0 in a shared stage. */
        push(rows, source, &wiring[t], on[RD_CHANGE], matrix[RD_DELTA], RD_OWN);
        if (!model->stages[source].shared)
            push(rows, source, &wiring[t], on[RD_CHANGE], matrix[RD_B], RD_CHANGE);
    }
}

void rd_push_sums(rd_lanes *rows, int k, const int *neurons, int count, rd_slot *const on[2]) {
    rd_workspace *w = rows->workspace;
    rd_wiring *wiring =
        rd_wire(w, rows->hand, &rows->hand->scratch, k, neurons, count, w->backward_slot);
    if (wiring)
        push_terms(rows, k, wiring, on);
}

static void note_slopes(rd_lanes *rows, int s, const rd_slot *on) {
    const rd_workspace *w = rows->workspace;
    for (int p = w->map->start[s]; p < w->map->start[s + 1]; p++) {
        int i = w->map->neurons[p];
        for (int lane = 0; lane < RD_LANES; lane++)
            rows->slopes[i * RD_LANES + lane] += (float)on[w->backward_slot[i]].lane[lane];
    }
}

/* Returns the site's underflow. */
static double step_through_site(rd_lanes *rows, int k, int s) {
    enum { PER_NEURON = 6 };
    const rd_block_kernels *kernels = &rows->workspace->model->kernels->block[true];
    const rd_site *site = &rows->workspace->sites[s];
    rd_slot *const *on = rows->hand->visits[s].on;
    if (!visit(rows, k, s, RD_OWN))
        return NAN;
    if (on[RD_CHANGE])
        kernels->relax_pair(on[RD_OWN], on[RD_CHANGE], RD_LANES, site->planes, site->bent,
                            site->live, rows->bounds);
    else
        kernels->relax(on[RD_OWN], RD_LANES, site->planes, rows->pass == RD_B, site->bent,
                       site->live, rows->bounds);
    rows->hand->products += PER_NEURON * (site->live + RD_LANES);
    if (k == 0 && rows->slopes)
        note_slopes(rows, s, on[RD_OWN]);
    push_terms(rows, k, site->wiring, on);
    return site->underflow;
}

void rd_finish_rows(rd_lanes *rows, int top) {
    rd_hand *hand = rows->hand;
    double underflow = 0;
    for (int k = top; k >= 0; k--) {
        for (int s; (s = hand->last_visited[k]) >= 0;) {
            if (!rd_is_cut_short(rows->workspace))
                underflow += step_through_site(rows, k, s);
            hand->last_visited[k] = hand->visits[s].previous;
            hand->visits[s] = (rd_visit){.previous = -1};
        }
    }
    /* A product that was left out, on a stop or for want of memory, leaves no bound. Neither
     * condition ever clears, so testing for them here is enough. */
    for (int r = 0; r < RD_LANES; r++) {
        double bound = rows->bounds[r] + underflow;
        rows->bounds[r] = rd_is_cut_short(rows->workspace) ? NAN : rd_above(bound, fabs(bound));
    }
}
