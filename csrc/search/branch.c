#include "search/branch.h"

#include <string.h>

#include "passes/objective.h"

/* An input's share of its root's width counts for this many unstable neurons' votes, so that no
 * input is left whole for ever. */
static const double WIDTH_VOTES = 0.01;

/* The halves of a box whose bound is this many times too large hardly ever close. */
static const double FAR_FROM_CLOSING = 8;

typedef struct {
    int index;
    double share; /* of all candidates' scores */
} choice;

/* One network's gradient of the objective as intervals, by the states of its neurons. The result
 * is left in the inputs' places of `centre` and `radius`. */
static void interval_gradient(rd_bounder *b, int side, double *centre, double *radius) {
    const rd_model *model = b->model;
    for (int k = model->last; k > 0; k--) {
        const rd_stage *stage = &model->stages[k];
        const rd_layer *layer = &b->layers[k];
        double *c = centre + model->layout[k].first, *r = radius + model->layout[k].first;
        for (int p = 0; p < layer->count; p++) {
            int i = layer->live[p];
            rd_range s = rd_slopes(stage->kind, rd_neurons(b, k)[i].sum[side]);
            double lo = c[i] - r[i], hi = c[i] + r[i];
            rd_range product = {lo * (lo < 0 ? s.hi : s.lo), hi * (hi > 0 ? s.hi : s.lo)};
            c[i] = rd_centre(product);
            r[i] = rd_width(product) / 2;
        }
        for (int t = 0; t < stage->term_count; t++) {
            int source = model->layout[stage->terms[t].source].first;
            model->kernels->spread(rd_slice_of(model, &stage->terms[t], layer->live, layer->count),
                                   side, c, r, centre + source, radius + source);
        }
    }
}

/* ReluDiff's rule: the magnitude of the interval that holds the difference of the gradients. */
static void score_by_gradients(rd_bounder *b) {
    const rd_model *model = b->model;
    double *centre[2] = {b->coefficients.a, b->coefficients.d};
    double *radius[2] = {b->coefficients.z, b->coefficients.delta};
    int top = model->layout[model->last].first;
    for (int side = RD_A; side <= RD_B; side++) {
        memset(centre[side], 0, (size_t)model->neurons * sizeof(double));
        memset(radius[side], 0, (size_t)model->neurons * sizeof(double));
    }
    rd_objective_coefficients(model, rd_objective_of_case(model->question, b->worst),
                              centre[RD_A] + top, centre[RD_B] + top);
    for (int index = top; index < model->neurons; index++)
        centre[RD_A][index] -= centre[RD_B][index];
    for (int side = RD_A; side <= RD_B; side++)
        interval_gradient(b, side, centre[side], radius[side]);
    for (int i = 0; i < model->inputs; i++)
        b->scores[i] = fabs(centre[RD_A][i] + centre[RD_B][i]) + radius[RD_A][i] + radius[RD_B][i];
}

/* `halved` is an input that is about to be halved, or -1. */
static choice choose_input(rd_bounder *b, const rd_node *node, int halved) {
    const rd_model *model = b->model;
    bool by_gradients = model->options.method == RD_FORWARD && b->worst >= 0;
    if (by_gradients)
        score_by_gradients(b);
    size_t row = (size_t)node->root * (size_t)model->inputs;
    choice best = {-1, -1};
    double total = 0;
    for (int i = 0; i < model->inputs; i++) {
        rd_range x = b->box[i];
        rd_range root = {(model->problem.lower + row)[i], (model->problem.upper + row)[i]};
        if (!(x.lo < rd_centre(x) && rd_centre(x) < x.hi))
            continue;
        double votes = b->worst >= 0 ? b->scores[i] * rd_width(x) : 0;
        double score = (isfinite(votes) ? votes : 0) +
                       (by_gradients ? RD_TINY : WIDTH_VOTES) * rd_radius(x) / rd_radius(root);
        score /= i == halved ? 2 : 1;
        total += score;
        if (best.index < 0 || score > best.share)
            best = (choice){i, score};
    }
    best.share /= total;
    return best;
}

/* The index is twice the neuron's, plus its network. */
static choice choose_neuron(const rd_bounder *b) {
    choice best = {-1, 0};
    double total = 0;
    for (int index = 0; index < 2 * b->model->neurons; index++) {
        total += b->slack[index];
        if (b->slack[index] > best.share && !b->phase[index % 2][index / 2])
            best = (choice){index, b->slack[index]};
    }
    best.share /= total;
    return best;
}

/* Halving an input narrows every neuron by about half that input's share; fixing a neuron removes
 * its own share of the slack. Among many inputs, halving also spares the children's tuning; in a
 * small box with few kinks, fixing them ends the search there. */
static bool prefers_neuron(const rd_model *model, choice input, choice neuron) {
    double handicap = model->always_tunes ? 2 : 0.5;
    return neuron.index >= 0 && (input.index < 0 || model->options.branching == RD_SPLIT_NEURONS ||
                                 neuron.share > handicap * input.share);
}

/* A fixed depth counts halvings, unless neurons were asked for. */
static bool may_fix_neuron(const rd_bounder *b) {
    const rd_options *options = &b->model->options;
    return b->tuned && b->worst >= 0 &&
           (options->branching == RD_SPLIT_NEURONS ||
            (options->branching == RD_SPLIT_EITHER && options->depth < 0));
}

/* Whether to halve the halves without a pass over them. A checker bounds every node of a proof, so
 * there it would save little. Even depths are never skipped: masses are renewed there. */
static bool skips_a_level(const rd_bounder *b, const rd_node *node) {
    const rd_model *model = b->model;
    double threshold = model->question->threshold;
    return model->options.method == RD_COMBINED && model->options.depth < 0 &&
           !model->options.record_proof && !b->tuned && threshold > 0 && b->worst >= 0 &&
           node->bounds[b->worst] > FAR_FROM_CLOSING * threshold && node->depth % 2 == 0 &&
           node->depth + 1 < RD_MAX_DEPTH;
}

int rd_choose_splits(rd_bounder *b, const rd_node *node, const double *thresholds,
                     uint32_t decisions[2]) {
    const rd_model *model = b->model;
    choice input = choose_input(b, node, -1);
    choice neuron = may_fix_neuron(b) ? choose_neuron(b) : (choice){-1, 0};
    if (node->depth >= RD_MAX_DEPTH || (input.index < 0 && neuron.index < 0))
        return 0;
    if (!prefers_neuron(model, input, neuron))
        decisions[0] = rd_decision(RD_ON_INPUT, input.index);
    else if (model->options.depth < 0 && rd_node_open_cases(model, node, thresholds) > 1)
        decisions[0] = rd_decision(RD_ON_CASE, b->worst); /* each case has its own costly neurons */
    else
        decisions[0] = rd_decision(neuron.index % 2 ? RD_ON_B : RD_ON_A, neuron.index / 2);
    if (!skips_a_level(b, node))
        return 1;
    decisions[1] = rd_decision(RD_ON_INPUT, choose_input(b, node, input.index).index);
    return 2;
}
