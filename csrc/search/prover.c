#include "search/prover.h"

#include <fenv.h>
#include <stdlib.h>

#include "passes/backward.h"
#include "passes/forward.h"
#include "passes/ranges.h"
#include "search/policy.h"
#include "search/proof.h"
#include "tune/inner.h"
#include "windows/pass.h"
#include "windows/workspace.h"

/* How many cases are tuned on a root whose inner ranges were. */
enum { MOST_ROOT_CASES = 64 };

bool rd_prover_init(rd_prover *p, const rd_model *model, rd_memory *memory, rd_list *proof) {
    *p = (rd_prover){.proof = proof};
    rd_bounder *b = &p->bounder;
    return rd_bounder_init(b, model, memory) &&
           (!model->sites || (b->windows = rd_workspace_new(b)));
}

void rd_prover_free(rd_prover *p) {
    rd_workspace_free(p->bounder.windows);
    p->bounder.windows = NULL;
    rd_bounder_free(&p->bounder);
}

/* ---- Tuning ---- */

static bool make_room_to_tune(rd_prover *p, rd_node *node) {
    rd_bounder *b = &p->bounder;
    if (!p->ranking) {
        p->tuner = rd_tuner_new(b, &b->arena);
        p->ranking = RD_TAKE(&b->arena, b->model->question->case_count, rd_ranked_case);
    }
    if (!node->tuning) {
        node->tuning = rd_allocate_zeros(b->arena.memory, rd_tuning_bytes(b->model));
        node->tuned_case = -1;
    }
    b->arena.failed |= !node->tuning;
    return !b->arena.failed;
}

static int worst_first(const void *first, const void *second) {
    const rd_ranked_case *x = first, *y = second;
    return x->bound > y->bound ? -1 : x->bound < y->bound ? 1 : x->c - y->c;
}

/* Returns how many cases are open. */
static int rank_open_cases(rd_prover *p) {
    const rd_bounder *b = &p->bounder;
    int count = 0;
    for (int c = 0; c < b->model->question->case_count; c++) {
        if (rd_case_is_open(b, c))
            p->ranking[count++] = (rd_ranked_case){b->bounds[c], c};
    }
    qsort(p->ranking, (size_t)count, sizeof *p->ranking, worst_first);
    return count;
}

/* The neuron that the node's last decision split, or -1. */
static int newly_split(const rd_node *node) {
    uint32_t last = node->depth ? node->path[node->depth - 1] : rd_decision(RD_ON_INPUT, 0);
    rd_split split = rd_decision_split(last);
    return split == RD_ON_A || split == RD_ON_B ? rd_decision_index(last) : -1;
}

/* Returns whether the case closed. */
static bool tune_case(rd_prover *p, rd_node *node, int c) {
    rd_bounder *b = &p->bounder;
    rd_start start = {node->tuning, node->tuned_case == c, newly_split(node)};
    rd_improve(&node->bounds[c], rd_tune(&p->tuner, c, start));
    node->tuned_case = b->worst = c;
    memcpy(b->corner, p->tuner.corner, (size_t)b->model->inputs * sizeof(double));
    if (rd_case_is_open(b, c))
        return false;
    if (p->proof)
        b->arena.failed |= !rd_record_hints(p->proof, b->arena.memory, node, &p->tuner);
    return true;
}

/* Once one case stays open the box will be split, so the others can wait for its children. */
static void tune_cases(rd_prover *p, rd_node *node) {
    const rd_bounder *b = &p->bounder;
    if (rd_node_open_cases(b->model, node, b->thresholds) == 0 || !make_room_to_tune(p, node))
        return;
    int count = rank_open_cases(p);
    for (int at = 0; at < count && !rd_must_stop(b); at++) {
        if (!tune_case(p, node, p->ranking[at].c))
            return;
    }
}

/* ---- The passes ---- */

/* In place of a pass. What holds on the parent holds here, so only the lists are made anew. */
static bool keep_ranges(rd_bounder *b) {
    memset(b->scores, 0, (size_t)b->model->inputs * sizeof(double));
    for (int k = 0; k <= b->model->last; k++) {
        if (!rd_accept_stage(b, k))
            return false;
    }
    return true;
}

/* A last activation may have a range of its own, but a NaN from an overflow lies in no range.
 * Where intervals cannot rule one out they give no bound, and the tighter pass still may. */
static void run_intervals(rd_bounder *b) {
    if (!b->model->has_limits)
        rd_bound_by_ranges(b);
    if (b->model->sites)
        rd_window_pass(b, 0, false);
    else
        rd_interval_pass(b);
}

/* This and the next return whether they reached the last stage, so that the ranges can be kept. */
static bool run_whole_rows(rd_bounder *b, rd_node *node, const double *reached, rd_effort effort) {
    if (rd_filter_pays(b->model, effort)) {
        rd_forward_pass(b);
        if (rd_node_open_cases(b->model, node, b->thresholds) == 0)
            return false;
    }
    bool complete = rd_backward_pass(b, effort, node->precise);
    if (complete && effort == RD_UNSTABLE && rd_float32_falls_short(b, node, reached)) {
        effort = RD_MASSES; /* old masses may be all that is wrong */
        complete = rd_backward_pass(b, effort, node->precise);
    }
    if (complete ? rd_float32_falls_short(b, node, reached) : rd_float32_may_have_failed(b, node)) {
        node->precise = true;
        complete = rd_backward_pass(b, effort, node->precise);
    }
    if (complete && rd_ranges_may_win(b->model, effort))
        rd_bound_by_ranges(b);
    return complete;
}

static bool run_passes(rd_prover *p, rd_node *node, const double *reached, rd_effort effort) {
    rd_bounder *b = &p->bounder;
    const rd_model *model = b->model;
    if (model->options.method == RD_FORWARD)
        return rd_forward_pass(b);
    if (rd_intervals_pay(model, node, effort))
        run_intervals(b);
    if (model->sites)
        return rd_window_pass(b, rd_window_capacity(model, node), rd_halves_soon(model, node));
    return run_whole_rows(b, node, reached, effort);
}

/* Rows for a few more cases cost little beside those of the inner ranges. The worst goes last. */
static bool tune_everything(rd_prover *p, rd_node *node, const double *reached) {
    rd_bounder *b = &p->bounder;
    node->tuned_case = -1;
    p->tuned = rd_tune_inner_ranges(b, &p->tuner, node->tuning) &&
               run_passes(p, node, reached, RD_UNSTABLE);
    if (!p->tuned)
        return false;
    for (int at = rd_at_most(rank_open_cases(p), MOST_ROOT_CASES) - 1; at > 0; at--)
        tune_case(p, node, p->ranking[at].c);
    tune_cases(p, node);
    return true;
}

/* Returns whether the ranges in the node's cache are complete. */
static bool narrow_and_tune(rd_prover *p, rd_node *node, const double *reached, rd_effort effort) {
    rd_bounder *b = &p->bounder;
    if (!(rd_keeps_ranges(b, node, effort) ? keep_ranges(b) : run_passes(p, node, reached, effort)))
        return false;
    if (rd_should_repeat(b, node))
        return true;
    p->tuned = rd_tuning_pays(b, node);
    if (p->tuned)
        tune_cases(p, node);
    if (rd_tunes_inner_ranges(b, node) && make_room_to_tune(p, node))
        return tune_everything(p, node, reached);
    return true;
}

/* ---- Boxes and points ---- */

/* Returns false if the halfspaces leave nothing of the node's box. */
static bool set_box(rd_bounder *b, const rd_node *node) {
    b->is_cut = false;
    if (!rd_node_box(b->model, node, b->box))
        return false;
    if (!b->polytope)
        return true;
    rd_polytope_enter(b->polytope, node->root, b->box);
    b->is_cut = b->polytope->group_count > 0;
    return !rd_polytope_is_empty(b->polytope);
}

/* A point stands for itself, even if rounding has put it just outside a halfspace. */
static bool set_point(rd_bounder *b, const double *point) {
    b->is_cut = false;
    for (int i = 0; i < b->model->inputs; i++)
        b->box[i] = (rd_range){point[i], point[i]};
    return true;
}

/* Make the node the one at hand, but for its box. */
static void enter(rd_bounder *b, rd_node *node, const double *thresholds) {
    const rd_model *model = b->model;
    b->bounds = node->bounds;
    b->thresholds = thresholds;
    b->wants_corner = node->depth == 0;
    rd_note_reads(b);
    for (int side = RD_A; side <= RD_B && b->has_phases; side++)
        memset(b->phase[side], 0, (size_t)model->neurons);
    b->has_phases = false;

    for (int step = 0; step < node->depth; step++) {
        int index = rd_decision_index(node->path[step]), side = rd_decision_side(node->path[step]);
        rd_split split = rd_decision_split(node->path[step]);
        if (split == RD_ON_A || split == RD_ON_B) {
            b->phase[split == RD_ON_B][index] = side ? 1 : -1;
            b->has_phases = true;
        }
    }
}

/* On the node's box, or on a `point` in its place unless that is null. Returns whether the ranges
 * in the node's cache are complete. */
static bool bound_box(rd_prover *p, rd_node *node, const double *point, const double *reached) {
    rd_bounder *b = &p->bounder;
    rd_effort effort = rd_effort_for(b->model, node);
    b->worst = -1;
    p->tuned = false;
    bool has_points = point ? set_point(b, point) : set_box(b, node);
    if (!node->neurons)
        node->neurons = rd_allocate(b->arena.memory, (size_t)b->model->neurons * sizeof(rd_neuron));
    b->neurons = node->neurons;
    b->arena.failed |= !node->neurons;
    if (effort == RD_AFRESH && node->neurons)
        rd_forget_neurons(b);
    if (!has_points)
        rd_close_all_cases(b);
    if (!has_points || rd_must_stop(b))
        return false;
    rd_impose_box(b);
    return narrow_and_tune(p, node, reached, effort);
}

bool rd_bound_node(rd_prover *p, rd_node *node, const double *thresholds, const double *reached) {
    rd_bounder *b = &p->bounder;
    enter(b, node, thresholds);
    if (!bound_box(p, node, NULL, reached))
        rd_node_forget(b->arena.memory, node);
    for (int i = 0; i < b->model->inputs && b->worst < 0; i++)
        b->corner[i] = rd_centre(b->box[i]); /* no case was bounded, so there is no corner */
    return !rd_must_stop(b);
}

bool rd_bound_point(rd_prover *p, rd_node *node, const double *point, const double *thresholds) {
    rd_bounder *b = &p->bounder;
    rd_list *proof = p->proof;
    enter(b, node, thresholds);
    node->precise = true;
    p->proof = NULL;
    bound_box(p, node, point, thresholds);
    p->proof = proof;
    return !rd_must_stop(b);
}

static bool report_once(rd_prover *p, rd_node *node, rd_range *ranges, double *bounds) {
    rd_bounder *b = &p->bounder;
    int cases = b->model->question->case_count;
    for (int c = 0; c < cases; c++)
        bounds[c] = -INFINITY; /* as thresholds, so that no case closes early */
    enter(b, node, bounds);
    bound_box(p, node, NULL, bounds);
    if (b->arena.failed)
        return false;
    memcpy(bounds, node->bounds, (size_t)cases * sizeof(double));
    for (int index = 0; index < b->model->neurons; index++)
        memcpy(ranges + 3 * index, node->neurons[index].sum, 3 * sizeof(rd_range));
    return true;
}

bool rd_bound_once(const rd_problem *problem, const rd_options *options, int root,
                   const uint32_t *path, int depth, rd_range *ranges, double *bounds) {
    static const atomic_bool never = false;
    fenv_t callers;
    fegetenv(&callers);
    rd_reset_floating_point();
    rd_memory memory = {.limit = options->memory_limit};
    rd_arena arena = {.memory = &memory};
    rd_model model;
    rd_prover prover = {.proof = NULL};
    rd_node *node = NULL;
    bool ok = rd_model_init(&model, &arena, problem, options, &never) &&
              rd_add_sites(&model, &arena) && rd_prover_init(&prover, &model, &memory, NULL) &&
              (node = rd_node_new(&model, &memory, root, path, depth, NULL)) &&
              report_once(&prover, node, ranges, bounds);
    rd_node_free(&memory, node);
    rd_prover_free(&prover);
    rd_arena_release(&arena);
    fesetenv(&callers);
    return ok;
}
