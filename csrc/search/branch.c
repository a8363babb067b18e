#include "search/branch.h"

#include "search/policy.h"

/* An input's share of its root's width counts for this many unstable neurons' votes, so that no
 * input is left whole for ever. */
static const double WIDTH_VOTES = 0.01;

/* A bound that peaks where a whole input is not whole counts for this many votes for that input. */
static const double FRACTION_VOTES = 0.5, LEAST_FRACTION = 1e-6;

/* The halves of a box whose bound is this many times too large hardly ever close. */
static const double FAR_FROM_CLOSING = 4;

typedef struct {
    int index;
    double share; /* of all candidates' scores */
} choice;

rd_brancher rd_brancher_new(const rd_prover *prover, rd_arena *arena) {
    const rd_model *model = prover->bounder.model;
    rd_brancher brancher = {.prover = prover};
    if (model->options.method != RD_FORWARD)
        return brancher;
    for (int side = RD_A; side <= RD_B; side++) {
        brancher.gradients[side] = (rd_gradient){RD_TAKE(arena, model->neurons, double),
                                                 RD_TAKE(arena, model->neurons, double)};
    }
    brancher.scores = RD_TAKE(arena, model->inputs, double);
    return brancher;
}

/* Take one network's gradient from its outputs back to the inputs, by the states of its neurons. */
static void interval_gradient(const rd_bounder *b, int side, rd_gradient g) {
    const rd_model *model = b->model;
    for (int k = model->last; k > 0; k--) {
        const rd_stage *stage = &model->stages[k];
        const rd_layer *layer = &b->layers[k];
        double *c = g.centre + model->layout[k].first, *r = g.radius + model->layout[k].first;
        for (int p = 0; p < layer->count && !rd_stopped_at(model, p); p++) {
            int i = layer->live[p];
            rd_range s = rd_slopes(stage->kind, rd_neurons(b, k)[i].sum[side]);
            double lo = c[i] - r[i], hi = c[i] + r[i];
            rd_range product = {lo * (lo < 0 ? s.hi : s.lo), hi * (hi > 0 ? s.hi : s.lo)};
            if (s.lo < 0)
                product = rd_multiply((rd_range){lo, hi}, s);
            c[i] = rd_centre(product);
            r[i] = rd_width(product) / 2;
        }
        for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
            int source = model->layout[term->source].first;
            for (int p = 0; p < layer->count && !rd_stopped(model); p += RD_BATCH) {
                model->kernels->spread(
                    rd_slice_of(model, term, layer->live + p, layer->count - p, RD_BATCH), side, c,
                    r, g.centre + source, g.radius + source);
            }
        }
    }
}

/* ReluDiff's rule: the magnitude of the interval that holds the difference of the gradients. */
static const double *score_by_gradients(rd_brancher *brancher) {
    const rd_bounder *b = &brancher->prover->bounder;
    const rd_model *model = b->model;
    const rd_gradient *g = brancher->gradients;
    int top = model->layout[model->last].first;
    for (int side = RD_A; side <= RD_B; side++) {
        memset(g[side].centre, 0, (size_t)model->neurons * sizeof(double));
        memset(g[side].radius, 0, (size_t)model->neurons * sizeof(double));
    }
    rd_objective_coefficients(model, rd_objective_of_case(model->question, b->worst),
                              model->in_order, model->neurons - top, g[RD_A].centre + top,
                              g[RD_B].centre + top);
    for (int index = top; index < model->neurons; index++)
        g[RD_A].centre[index] -= g[RD_B].centre[index]; /* d = b - a */
    for (int side = RD_A; side <= RD_B; side++)
        interval_gradient(b, side, g[side]);
    for (int i = 0; i < model->inputs; i++) {
        brancher->scores[i] =
            fabs(g[RD_A].centre[i] + g[RD_B].centre[i]) + g[RD_A].radius[i] + g[RD_B].radius[i];
    }
    return brancher->scores;
}

/* Curves' votes dwindle with the box, and the widths' must not drown them. */
static double width_votes(const rd_bounder *b) {
    double total = 0;
    for (int i = 0; i < b->model->inputs && b->model->has_curves; i++)
        total += b->scores[i] * rd_width(b->box[i]);
    return WIDTH_VOTES * (total > RD_TINY && total < 1 ? total : 1);
}

/* An input that halfspaces may tie to others, and that one split fixes, as in a one-hot group. */
static bool is_switch(const rd_bounder *b, int i) {
    return b->is_cut && rd_is_whole(b->model, i) && rd_width(b->box[i]) == 1;
}

/* Halving a switch takes all of its width, where other inputs keep half. If the bound peaks with it
 * on, then the other half loses that peak. And only halving tells the halfspaces' multipliers that
 * an input is whole. */
static double votes_under_halfspaces(const rd_bounder *b, int i, double votes) {
    if (!b->is_cut || !rd_is_whole(b->model, i))
        return votes;
    double peak = b->worst >= 0 ? b->corner[i] : b->box[i].lo;
    bool is_between = fabs(peak - rint(peak)) > LEAST_FRACTION;
    double gain = is_switch(b, i) ? 2 * (1 + peak - b->box[i].lo) : 1;
    return gain * votes + (is_between ? FRACTION_VOTES : 0);
}

/* Each switch has a small share, but to turn one on fixes its whole group, which no neuron does. */
static bool switches_prevail(const rd_bounder *b) {
    double lead = 0;
    for (int i = 0; i < b->model->inputs && b->is_cut; i++)
        lead += (is_switch(b, i) ? 1 : -1) * b->scores[i] * rd_width(b->box[i]);
    return lead > 0;
}

/* `halved` is an input that is about to be halved, or -1. */
static choice choose_input(rd_brancher *brancher, const rd_node *node, int halved) {
    const rd_bounder *b = &brancher->prover->bounder;
    const rd_model *model = b->model;
    bool by_gradients = model->options.method == RD_FORWARD && b->worst >= 0;
    const double *scores = by_gradients ? score_by_gradients(brancher) : b->scores;
    choice best = {-1, -1};
    double total = 0, for_width = by_gradients ? RD_TINY : width_votes(b);
    for (int i = 0; i < model->inputs; i++) {
        rd_range x = b->box[i];
        rd_range root = rd_root_range(model, node->root, i);
        if (!(x.lo < rd_centre(x) && rd_centre(x) < x.hi))
            continue;
        double votes = scores[i] * rd_width(x); /* a pass that found no bound has voted too */
        double score = (isfinite(votes) ? votes : 0) + for_width * rd_radius(x) / rd_radius(root);
        score = votes_under_halfspaces(b, i, score) / (i == halved ? 2 : 1);
        total += score;
        if (best.index < 0 || score > best.share)
            best = (choice){i, score};
    }
    best.share /= total;
    return best;
}

/* The index is twice the neuron's, plus its network. */
static choice choose_neuron(const rd_prover *prover) {
    const rd_bounder *b = &prover->bounder;
    const double *slack = prover->tuner.slack;
    choice best = {-1, 0};
    double total = 0;
    for (int index = 0; index < 2 * b->model->neurons; index++) {
        total += slack[index];
        if (slack[index] > best.share && !b->phase[index % 2][index / 2])
            best = (choice){index, slack[index]};
    }
    best.share /= total;
    return best;
}

/* Halving an input narrows every neuron by about half that input's share; fixing a neuron removes
 * its own share of the slack. Among many inputs, halving also spares the children's tuning; in a
 * small box with few kinks, fixing them ends the search there. */
static bool prefers_neuron(const rd_prover *prover, choice input, choice neuron) {
    const rd_model *model = prover->bounder.model;
    double handicap = prover->tuner.solves_programs ? 0.5 : 2;
    return neuron.index >= 0 && (input.index < 0 || model->options.branching == RD_SPLIT_NEURONS ||
                                 neuron.share > handicap * input.share);
}

/* A fixed depth counts halvings, unless neurons were asked for. */
static bool may_fix_neuron(const rd_prover *prover) {
    const rd_options *options = &prover->bounder.model->options;
    return prover->tuned && prover->bounder.worst >= 0 &&
           (options->branching == RD_SPLIT_NEURONS ||
            (options->branching == RD_SPLIT_EITHER && options->depth < 0 &&
             !switches_prevail(&prover->bounder)));
}

static bool is_far_from_closing(const rd_bounder *b, const rd_node *node) {
    const rd_model *model = b->model;
    bool is_costly = model->sites && model->inputs <= RD_FEW_INPUTS;
    double threshold = is_costly ? b->thresholds[b->worst] : model->question->threshold;
    double in_row = rd_allowance_in_row(b), allowed = threshold + in_row;
    return allowed > 0 && node->bounds[b->worst] + in_row > FAR_FROM_CLOSING * allowed;
}

/* Whether to halve the halves without a pass over them. A checker bounds every node of a proof, so
 * there it would save little. Even depths are never skipped: masses are renewed there. */
static bool skips_a_level(const rd_prover *prover, const rd_node *node) {
    const rd_bounder *b = &prover->bounder;
    const rd_model *model = b->model;
    return model->options.method == RD_COMBINED && model->options.depth < 0 &&
           !model->options.record_proof && !prover->tuned && b->worst >= 0 &&
           is_far_from_closing(b, node) && (node->depth % 2 == 0 || model->sites) &&
           node->depth + 1 < RD_MAX_DEPTH;
}

static uint32_t decide(const rd_prover *prover, const rd_node *node, choice input, choice neuron) {
    const rd_bounder *b = &prover->bounder;
    if (!prefers_neuron(prover, input, neuron))
        return rd_decision(RD_ON_INPUT, input.index);
    if (b->model->options.depth < 0 && rd_node_open_cases(b->model, node, b->thresholds) > 1)
        return rd_decision(RD_ON_CASE, b->worst); /* each case has its own costly neurons */
    return rd_decision(neuron.index % 2 ? RD_ON_B : RD_ON_A, neuron.index / 2);
}

rd_cut rd_choose_cut(rd_brancher *brancher, const rd_node *node) {
    const rd_prover *prover = brancher->prover;
    choice input = choose_input(brancher, node, -1);
    choice neuron = may_fix_neuron(prover) ? choose_neuron(prover) : (choice){-1, 0};
    if (node->depth >= RD_MAX_DEPTH || (input.index < 0 && neuron.index < 0))
        return (rd_cut){.count = 0};
    rd_cut cut = {1, {decide(prover, node, input, neuron)}};
    if (skips_a_level(prover, node))
        cut.decisions[cut.count++] =
            rd_decision(RD_ON_INPUT, choose_input(brancher, node, input.index).index);
    return cut;
}
