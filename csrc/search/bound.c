#include "search/bound.h"

#include <fenv.h>
#include <string.h>

#include "passes/cases.h"
#include "passes/forward.h"
#include "passes/planes.h"
#include "passes/tighten.h"
#include "tune/tuning.h"

/* Masses are renewed at one depth in this many. Older ones are larger, and so still valid. */
enum { MASS_PERIOD = 8, NOISY_MASS_PERIOD = 2 };

/* The forward pass goes first where the widest layer has this many neurons per input. */
enum { FILTER_WIDTH_PER_INPUT = 48 };

/* Float32 gives way where rounding is this share of a neuron's width, or of a bound's slack. */
static const double MOST_BLUR = 1.0 / 16, MOST_HAZE = 1.0 / 16;

/* Depths, per input, from which a box with few kinks is tuned, and from which it is in float64. */
enum { TUNED_HALVINGS = 4, FEW_KINKS = 8, DEEP_HALVINGS = 12 };

/* Millions of neurons take seconds to touch for the first time, so a stop cuts this short. */
static void forget_everything(rd_bounder *b) {
    for (int k = 0; k <= b->model->last && !rd_must_stop(b); k++) {
        const rd_stage *stage = &b->model->stages[k];
        rd_neuron unknown = {
            {RD_EVERYTHING, RD_EVERYTHING, stage->shared ? (rd_range){0, 0} : RD_EVERYTHING},
            {INFINITY, INFINITY, stage->shared ? 0 : INFINITY},
            {stage->noise[RD_A].absolute ? INFINITY : 0,
             stage->noise[RD_B].absolute ? INFINITY : 0}};
        for (int i = 0; i < stage->width; i++)
            rd_neurons(b, k)[i] = unknown;
    }
}

static void impose_box(rd_bounder *b) {
    for (int i = 0; i < b->model->inputs; i++)
        b->neurons[i].sum[RD_A] = b->neurons[i].sum[RD_B] = b->box[i];
    for (int k = 1; k <= b->model->last && b->has_phases; k++) {
        const rd_stage *stage = &b->model->stages[k];
        for (int i = 0, index = b->model->layout[k].first; i < stage->width; i++, index++) {
            for (int side = RD_A; side <= RD_B; side++) {
                int phase = b->phase[side][index];
                rd_range half = {phase > 0 ? 0 : -INFINITY, phase < 0 ? 0 : INFINITY};
                rd_narrow(&b->neurons[index].sum[side], half);
                if (stage->shared)
                    rd_narrow(&b->neurons[index].sum[!side], half);
            }
        }
    }
}

typedef enum { SOUND, EMPTY, MAY_OVERFLOW } stage_state;

/* Ranges hold at every input that meets the path's constraints, so crossed ends show that none
 * does. Where a runtime may overflow, even a neuron that nothing reads rules out a proof. */
static stage_state examine(const rd_bounder *b, int k) {
    const rd_stage *stage = &b->model->stages[k];
    bool empty = false;
    if (!b->has_phases && !stage->noise[RD_A].absolute && !stage->noise[RD_B].absolute)
        return SOUND;
    for (const rd_neuron *n = rd_neurons(b, k), *end = n + stage->width; n != end; n++) {
        if (!(n->noise[RD_A] < INFINITY && n->noise[RD_B] < INFINITY))
            return MAY_OVERFLOW;
        for (int q = RD_A; q <= RD_DELTA; q++)
            empty |= b->has_phases && n->sum[q].lo > n->sum[q].hi;
    }
    return empty ? EMPTY : SOUND;
}

/* Returns whether the pass should go on to the next stage. */
static bool accept_stage(rd_bounder *b, rd_node *node, int k) {
    if (rd_must_stop(b))
        return false;
    stage_state state = examine(b, k);
    for (int c = 0; c < b->model->question->case_count && state == EMPTY; c++)
        node->bounds[c] = -INFINITY;
    rd_update_live(b, k);
    return state == SOUND;
}

static bool run_forward(rd_bounder *b, rd_node *node, const double *thresholds) {
    rd_update_live(b, 0);
    for (int k = 1; k <= b->model->last; k++) {
        rd_forward(b, k);
        if (!accept_stage(b, node, k))
            return false;
    }
    rd_bound_cases(b, &rd_by_expressions, node, thresholds);
    return true;
}

static bool run_backward(rd_bounder *b, rd_node *node, const double *thresholds, rd_effort effort) {
    rd_bounder_set_precision(b, node->precise);
    memset(b->scores, 0, (size_t)b->model->inputs * sizeof(double));
    b->blur = 0;
    rd_update_live(b, 0);
    rd_set_planes(b, 0);
    for (int k = 1; k <= b->model->last; k++) {
        rd_tighten(b, k, effort);
        if (!accept_stage(b, node, k))
            return false;
        rd_set_planes(b, k);
    }
    rd_bound_cases(b, &rd_by_substitution, node, thresholds);
    return true;
}

static bool worst_is_open(const rd_bounder *b, const rd_node *node, const double *thresholds) {
    return b->worst >= 0 && rd_is_open(node->bounds[b->worst], thresholds[b->worst]);
}

static bool float32_falls_short(const rd_bounder *b, const rd_node *node, const double *thresholds,
                                const double *reached) {
    double bound = node->bounds[b->worst];
    const rd_question *question = b->model->question;
    if (bound < question->threshold)
        return false; /* open only because the depth is fixed */
    double goal = question->narrowing ? thresholds[b->worst] / (1 + question->gap) : -fabs(bound);
    double slack = bound - fmax(reached[b->worst], fmax(goal, -fabs(bound)));
    /* The estimates see first-order effects only, so tiny boxes do not rely on them. */
    return node->depth > DEEP_HALVINGS * b->model->inputs ||
           !(b->blur < MOST_BLUR && b->haze < MOST_HAZE * slack && bound < INFINITY);
}

/* Where the largest value lies on a kink, halving gains only in proportion to the width, while the
 * right slopes, or a split of that neuron, are exact. So small boxes with few kinks are tuned. */
static bool tuning_pays(const rd_bounder *b, const rd_node *node) {
    const rd_model *model = b->model;
    int bent = 0;
    for (int k = 1; k <= model->last; k++)
        bent += b->layers[k].bent;
    return model->always_tunes ||
           (model->options.method == RD_COMBINED && model->options.depth < 0 &&
            node->depth >= TUNED_HALVINGS * model->inputs && bent <= FEW_KINKS);
}

/* Once one case stays open the box will be split, so the others can wait for its children. */
static void tune_cases(rd_bounder *b, rd_node *node, const double *thresholds) {
    while (worst_is_open(b, node, thresholds) && !rd_must_stop(b)) {
        rd_tune(b, node, b->worst, thresholds[b->worst]);
        if (worst_is_open(b, node, thresholds))
            return;
        for (int c = 0; c < b->model->question->case_count; c++) {
            if (rd_is_open(node->bounds[c], thresholds[c]) &&
                (!worst_is_open(b, node, thresholds) || node->bounds[c] > node->bounds[b->worst]))
                b->worst = c;
        }
    }
}

static rd_effort effort_for(const rd_model *model, const rd_node *node) {
    if (!node->neurons || model->options.method == RD_FORWARD)
        return RD_AFRESH;
    int period = model->noisy ? NOISY_MASS_PERIOD : MASS_PERIOD;
    return node->depth % period == 0 ? RD_MASSES : RD_UNSTABLE;
}

/* A checker repeats the backward pass only, so a recorded proof does not lean on the forward one.
 */
static bool filter_pays(const rd_model *model) {
    return model->options.method == RD_COMBINED && !model->options.record_proof &&
           (model->inputs + 1) * FILTER_WIDTH_PER_INPUT <= model->widest_dense;
}

/* Returns whether the pass reached the last stage, so that its ranges are worth inheriting. */
static bool run_passes(rd_bounder *b, rd_node *node, const double *thresholds,
                       const double *reached, rd_effort effort) {
    const rd_model *model = b->model;
    if (model->options.method == RD_FORWARD)
        return run_forward(b, node, thresholds);
    if (effort == RD_AFRESH && filter_pays(model)) {
        run_forward(b, node, thresholds);
        if (rd_node_open_cases(model, node, thresholds) == 0)
            return false;
    }
    if (!run_backward(b, node, thresholds, effort))
        return false;
    if (!node->precise && worst_is_open(b, node, thresholds) &&
        float32_falls_short(b, node, thresholds, reached)) {
        /* Old masses may be all that is wrong. */
        if (effort == RD_UNSTABLE)
            return run_passes(b, node, thresholds, reached, RD_MASSES);
        node->precise = true;
        if (!run_backward(b, node, thresholds, effort))
            return false;
    }
    b->tuned = tuning_pays(b, node);
    if (b->tuned)
        tune_cases(b, node, thresholds);
    return true;
}

/* Returns whether the ranges in the node's cache are complete. */
static bool bound_box(rd_bounder *b, rd_node *node, const double *thresholds,
                      const double *reached) {
    rd_effort effort = effort_for(b->model, node);
    b->worst = -1;
    b->tuned = false;
    if (!node->neurons)
        node->neurons = rd_allocate(b->arena.memory, (size_t)b->model->neurons * sizeof(rd_neuron));
    b->neurons = node->neurons;
    b->arena.failed |= !node->neurons;
    if (effort == RD_AFRESH)
        forget_everything(b);
    if (rd_must_stop(b))
        return false;
    impose_box(b);
    return run_passes(b, node, thresholds, reached, effort);
}

bool rd_bound_node(rd_bounder *b, rd_node *node, const double *thresholds, const double *reached) {
    rd_bounder_enter(b, node);
    if (!bound_box(b, node, thresholds, reached))
        rd_node_forget(b->arena.memory, node);
    return !rd_must_stop(b);
}

bool rd_bound_point(rd_bounder *b, rd_node *node, const double *point, const double *thresholds) {
    rd_list *proof = b->proof;
    rd_bounder_enter(b, node);
    for (int i = 0; i < b->model->inputs; i++)
        b->box[i] = (rd_range){point[i], point[i]};
    node->precise = true;
    b->proof = NULL;
    bound_box(b, node, thresholds, thresholds);
    b->proof = proof;
    return !rd_must_stop(b);
}

static bool report_once(rd_bounder *b, rd_node *node, rd_range *ranges, double *bounds) {
    int cases = b->model->question->case_count;
    for (int c = 0; c < cases; c++)
        bounds[c] = -INFINITY; /* as thresholds, so that no case closes early */
    rd_bounder_enter(b, node);
    bound_box(b, node, bounds, bounds);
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
    rd_bounder bounder = {.model = NULL};
    rd_node *node = NULL;
    bool ok = rd_model_init(&model, &arena, problem, options) &&
              rd_bounder_init(&bounder, &model, &memory, &never) &&
              (node = rd_node_new(&model, &memory, root, path, depth, NULL)) &&
              report_once(&bounder, node, ranges, bounds);
    rd_node_free(&memory, node);
    rd_bounder_free(&bounder);
    rd_arena_release(&arena);
    fesetenv(&callers);
    return ok;
}
