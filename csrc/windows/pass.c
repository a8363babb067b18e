#include "windows/pass.h"

#include "passes/ranges.h"
#include "windows/objectives.h"
#include "windows/outputs.h"
#include "windows/refine.h"
#include "windows/rows.h"
#include "windows/sums.h"

/* An unstable neuron votes for each input by that input's share of its width. */
static void vote(rd_workspace *w, const rd_site *site, int p) {
    rd_bounder *b = w->bounder;
    const rd_neuron *n = &rd_neurons(b, w->stage)[site->neurons[p]];
    rd_kind kind = w->model->stages[w->stage].kind;
    if (!rd_bends(kind, n->sum[RD_A]) && !rd_bends(kind, n->sum[RD_B]))
        return;
    double votes = rd_votes(kind, n);
    for (int at = 0; at < site->bundle_count && site->bundles[at].id < w->lasting; at++) {
        const rd_bundle *bundle = &site->bundles[at];
        for (int lane = 0; lane < RD_LANES && bundle->in[RD_A]; lane++) {
            double size = fabs(bundle->in[RD_A][p].lane[lane]);
            if (size > 0 && size < INFINITY) {
                int i = w->input_of_lane[bundle->id * RD_LANES + lane];
                b->scores[i] += votes * size / (rd_radius(b->box[i]) * rd_width(n->sum[RD_A]));
            }
        }
    }
}

static void collect_votes(rd_workspace *w) {
    const rd_floor *floor = &w->map->floors[w->stage];
    for (int s = floor->first; s < floor->end && w->lasting > 0 && !rd_is_cut_short(w); s++) {
        for (int p = 0; p < w->sites[s].count; p++)
            vote(w, &w->sites[s], p);
    }
}

/* Give back the blocks of the stages that nothing reads any more. */
static void release_sources(rd_workspace *w) {
    for (int k = 0; k < w->stage; k++) {
        for (int h = 0; h < w->hand_count && w->map->floors[k].last_reader <= w->stage; h++)
            rd_lease_end(&w->hands[h].stages[k]);
    }
}

static void narrow_stage(rd_workspace *w) {
    rd_form_sums(w);
    release_sources(w);
    if (w->budget > 0 && !rd_is_cut_short(w))
        w->bounder->was_limited |= rd_refine(w);
    collect_votes(w);
}

static void relax_stage(rd_workspace *w) {
    if (w->stage < w->model->last && !rd_is_cut_short(w))
        w->bounder->was_limited |= rd_form_outputs(w);
    if (w->budget > 0)
        rd_prepare_rows(w);
}

bool rd_window_pass(rd_bounder *b, double capacity, bool gives_up) {
    rd_workspace *w = b->windows;
    rd_workspace_reset(w, capacity);
    rd_bounder_set_precision(b, true);
    memset(b->scores, 0, (size_t)b->model->inputs * sizeof(double));
    b->was_limited = false;
    rd_update_live(b, 0);
    rd_form_inputs(w);
    relax_stage(w);
    while (w->stage < b->model->last) {
        w->stage++;
        narrow_stage(w);
        if (!rd_accept_stage(b, w->stage))
            return false;
        relax_stage(w);
        if (gives_up && w->has_merged)
            w->budget = fmin(w->budget, 1);
    }
    rd_bound_by_ranges(b);
    if (capacity > 0)
        b->was_limited |= rd_bound_worst_cases(w);
    return true;
}
