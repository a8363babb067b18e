#include "search/policy.h"

#include "tune/inner.h"
#include "windows/workspace.h"

/* Masses are renewed at one depth in this many. Older ones are larger, and so still valid. */
enum { MASS_PERIOD = 8, NOISY_MASS_PERIOD = 2 };

/* The forward pass goes first where the widest layer has this many neurons per input. */
enum { FILTER_WIDTH_PER_INPUT = 48 };

/* Float32 gives way where rounding is this share of a neuron's width, or of a bound's slack. */
static const double MOST_RANGE_ROUNDING = 1.0 / 16, MOST_BOUND_ROUNDING = 1.0 / 16;

/* Near the edge of a domain it gives way sooner, since that estimate leaves out the offsets. */
static const double MOST_ROUNDING_AT_EDGES = 1.0 / 1024;

/* Depths, per input, from which a box with few kinks is tuned, and from which it is in float64. */
enum { TUNED_HALVINGS = 4, FEW_KINKS = 8, DEEP_HALVINGS = 12 };

/* With this many unstable neurons, a pass costs more than the tuning that follows it. Neuron
 * splits then get a pass at one depth in a period, which has a step for this many such neurons. */
enum { MANY_KINKS = 256, KINKS_PER_STEP = 16 };

/* Intervals go first where the backward pass would take about this many products, or more. */
static const double SLOW_PASS = 3e10;

/* A pass on windows that its capacity held back is repeated with this many times as much. */
enum { CAPACITY_GROWTH = 4, MOST_REPEATS = 3, VERY_FEW_INPUTS = 2 };

static bool worst_is_open(const rd_bounder *b) {
    return b->worst >= 0 && rd_case_is_open(b, b->worst);
}

rd_effort rd_effort_for(const rd_model *model, const rd_node *node) {
    if (!node->neurons || model->options.method == RD_FORWARD)
        return RD_AFRESH;
    int period = model->noisy ? NOISY_MASS_PERIOD : MASS_PERIOD;
    return node->depth % period == 0 ? RD_MASSES : RD_UNSTABLE;
}

/* A checker repeats the backward pass only, so a recorded proof does not use the forward one. */
bool rd_filter_pays(const rd_model *model, rd_effort effort) {
    return effort == RD_AFRESH && model->options.method == RD_COMBINED &&
           !model->options.record_proof &&
           (model->inputs + 1) * FILTER_WIDTH_PER_INPUT <= model->widest_dense;
}

/* So that there is a bound whenever the time runs out. */
bool rd_intervals_pay(const rd_model *model, const rd_node *node, rd_effort effort) {
    return effort == RD_AFRESH && node->depth == 0 && model->options.method == RD_COMBINED &&
           !model->options.record_proof &&
           (model->sites || model->products * model->neurons > SLOW_PASS);
}

/* A row takes lines for the last activation and for curves, and those leave their ranges. */
bool rd_ranges_may_win(const rd_model *model, rd_effort effort) {
    return effort == RD_AFRESH && model->options.method == RD_COMBINED &&
           (model->has_curves || model->stages[model->last].kind != RD_LINEAR);
}

/* Among very few inputs, a wide box that needs many generators is better halved than bounded well.
 * Halving removes none of the generators that stand for noise. */
bool rd_halves_soon(const rd_model *model, const rd_node *node) {
    return model->inputs <= VERY_FEW_INPUTS && model->options.depth < 0 && !model->noisy &&
           node->depth < 2 * TUNED_HALVINGS * model->inputs;
}

double rd_window_capacity(const rd_model *model, const rd_node *node) {
    double repeats = rd_halves_soon(model, node) ? -1 : node->repeats;
    return model->options.capacity * pow(CAPACITY_GROWTH, repeats);
}

/* Splitting is the better use of time where there are few inputs. */
bool rd_should_repeat(const rd_bounder *b, const rd_node *node) {
    const rd_model *model = b->model;
    return model->sites && b->was_limited && node->neurons && node->depth == 0 &&
           node->repeats < MOST_REPEATS && model->options.depth < 0 &&
           model->inputs > RD_LASTING_INPUTS;
}

double rd_allowance_in_row(const rd_bounder *b) {
    const rd_model *model = b->model;
    const rd_question *question = model->question;
    if (!model->limits_distances)
        return 0;
    int row = question->member_row[question->case_start[b->worst]], e = question->row_start[row];
    rd_range z = rd_neurons(b, model->last)[question->output[e]].sum[RD_A];
    double size = rd_magnitude(rd_image(model->stages[model->last].kind, z));
    return (question->on_a[e] != 0 ? fabs(question->on_a[e]) * size : 0) - question->offset[row];
}

bool rd_float32_falls_short(const rd_bounder *b, const rd_node *node, const double *reached) {
    if (node->precise || !worst_is_open(b))
        return false;
    double bound = node->bounds[b->worst];
    const rd_question *question = b->model->question;
    if (bound < question->threshold)
        return false; /* open only because the depth is fixed */
    double in_row = rd_allowance_in_row(b), least = -fabs(bound + in_row) - in_row;
    double goal = question->narrowing ? b->thresholds[b->worst] / (1 + question->gap) : least;
    double slack = bound - fmax(reached[b->worst], fmax(goal, least));
    /* The estimates see first-order effects only, so tiny boxes do not rely on them. */
    return node->depth > DEEP_HALVINGS * b->model->inputs ||
           !(b->range_rounding < MOST_RANGE_ROUNDING &&
             b->bound_rounding < MOST_BOUND_ROUNDING * slack && bound < INFINITY);
}

/* For a pass that ended early. Rounding alone may have put a range outside its curve's domain. */
bool rd_float32_may_have_failed(const rd_bounder *b, const rd_node *node) {
    return b->model->has_curves && !node->precise && !rd_must_stop(b) &&
           (node->depth > DEEP_HALVINGS * b->model->inputs ||
            !(b->range_rounding < MOST_ROUNDING_AT_EDGES));
}

/* On windows, tuning costs as much as several passes, and halving a few inputs gains more. */
static bool halving_comes_first(const rd_model *model, const rd_node *node) {
    return model->sites && model->inputs <= RD_FEW_INPUTS && model->options.depth < 0 &&
           model->options.branching != RD_SPLIT_NEURONS &&
           node->depth < 2 * TUNED_HALVINGS * model->inputs;
}

/* Where the largest value lies on a kink, halving gains only in proportion to the width, while the
 * right slopes, or a split of that neuron, are exact. So small boxes with few kinks are tuned. */
bool rd_tuning_pays(const rd_bounder *b, const rd_node *node) {
    const rd_model *model = b->model;
    int bent = 0;
    for (int k = 1; k <= model->last; k++)
        bent += b->layers[k].bent;
    return (model->always_tunes && !halving_comes_first(model, node)) ||
           (model->options.method == RD_COMBINED && model->options.depth < 0 &&
            node->depth >= TUNED_HALVINGS * model->inputs && bent <= FEW_KINKS);
}

/* A split of a neuron or of the cases hardly narrows the other neurons, so a costly pass can
 * wait. A checker makes that pass, and the hints in a proof must fit its ranges. */
bool rd_keeps_ranges(const rd_bounder *b, const rd_node *node, rd_effort effort) {
    const rd_model *model = b->model;
    if (effort == RD_AFRESH || !model->always_tunes || model->options.depth >= 0 ||
        model->options.record_proof || node->depth == 0 ||
        rd_decision_split(node->path[node->depth - 1]) == RD_ON_INPUT)
        return false;
    int kinks = 0;
    for (int k = 1; k <= model->last; k++) {
        for (int i = 0; i < model->stages[k].width && !rd_stopped_at(model, i); i++)
            kinks += rd_bends_where_read(b, k, i);
    }
    return kinks >= MANY_KINKS && node->depth % (kinks / KINKS_PER_STEP) != 0;
}

/* Every box inherits its root's ranges. A checker could not repeat them, and with few inputs
 * halving narrows them sooner. */
bool rd_tunes_inner_ranges(const rd_bounder *b, const rd_node *node) {
    const rd_model *model = b->model;
    return node->depth == 0 && model->options.method == RD_COMBINED &&
           !model->options.record_proof && model->inputs > RD_FEW_INPUTS && worst_is_open(b) &&
           rd_inner_tuning_pays(b);
}
