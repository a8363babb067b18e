/* The search for the parameters of single_row.c's bound: projected gradient descent with Adam's
 * steps, or in a small box with splits on neurons, a linear program. Every iterate's bound is sound
 * by itself, so nothing here needs an error analysis. */
#include "tune/tuning.h"

#include <string.h>

#include "tune/multipliers.h"

/* Steps from the parent's parameters, and from the default ones. */
enum { WARM_STEPS = 15, COLD_STEPS = 20 };
static const double FIRST_RATE = 0.1, RATE_DECAY = 0.93;

/* In units of the rate: a multiplier's step, and the least that it steps from. */
static const double WEIGHT_RATE = 2, LEAST_WEIGHT = 0.02;

/* Knowing whether d is 0 or delta narrows later ranges; this much of |delta| counts for that. */
static const double DOUBT_SHARE = 0.15;

enum { PARAMETERS = sizeof(rd_tuning) / sizeof(float) };

typedef struct {
    float mean, square;
} moments;

typedef struct {
    int stage, index;
    moments moments[PARAMETERS];
    rd_tuning best;
} tunable;

struct rd_tuner {
    rd_shape *shapes;
    rd_piece *pieces;
    tunable *tunables;
    int count;
    double *weights, *best_weights, *values, *best_corner; /* the first three per member */
    moments *weight_moments;
    double rate; /* of this step */
};

static struct rd_tuner *tuner_of(rd_bounder *b) {
    const rd_model *model = b->model;
    rd_arena *arena = &b->arena;
    if (!b->tuner && (b->tuner = RD_TAKE(arena, 1, struct rd_tuner))) {
        *b->tuner =
            (struct rd_tuner){.shapes = RD_TAKE(arena, model->neurons, rd_shape),
                              .pieces = RD_TAKE(arena, model->neurons, rd_piece),
                              .tunables = RD_TAKE(arena, model->neurons, tunable),
                              .weights = RD_TAKE(arena, model->largest_case, double),
                              .best_weights = RD_TAKE(arena, model->largest_case, double),
                              .values = RD_TAKE(arena, model->largest_case, double),
                              .best_corner = RD_TAKE(arena, model->inputs, double),
                              .weight_moments = RD_TAKE(arena, model->largest_case, moments)};
    }
    return arena->failed ? NULL : b->tuner;
}

/* The neuron that the node's last decision split, or -1. Its old parameters no longer fit it. */
static int newly_split(const rd_node *node) {
    uint32_t last = node->depth ? node->path[node->depth - 1] : rd_decision(RD_ON_INPUT, 0);
    rd_split split = rd_decision_split(last);
    return split == RD_ON_A || split == RD_ON_B ? rd_decision_index(last) : -1;
}

/* List the neurons that have parameters, and start those that have no inherited ones from the
 * default relaxation. */
static void prepare(rd_bounder *b, struct rd_tuner *t, rd_node *node, int c, bool warm) {
    const rd_model *model = b->model;
    int restarted = newly_split(node);
    t->count = 0;
    if (!warm)
        memset(node->tuning, 0, rd_tuning_bytes(model));
    rd_objective guess = rd_objective_of_case(model->question, c);
    for (int m = 0; m < guess.count; m++) {
        t->weights[m] = warm ? node->tuning[model->neurons + m].multiplier[0] : guess.weights[m];
        t->weight_moments[m] = (moments){0, 0};
    }
    for (int k = 1; k <= model->last; k++) {
        for (int p = 0; p < b->layers[k].count; p++) {
            int index = model->layout[k].first + b->layers[k].live[p];
            const rd_neuron *n = &b->neurons[index];
            if (rd_is_identity(model->stages[k].kind, n) && !b->phase[RD_A][index] &&
                !b->phase[RD_B][index])
                continue;
            rd_shape *shape = &t->shapes[index];
            rd_tuning *tuning = &node->tuning[index];
            rd_shape_of(model->stages[k].kind, n, shape);
            for (int side = 0; side < 2 && (!warm || index == restarted); side++) {
                tuning->slope[side] = (float)(side == RD_A ? shape->a : shape->b)[RD_LOWER].slope;
                tuning->from_delta[side] = shape->from_delta[side];
            }
            t->tunables[t->count++] = (tunable){.stage = k, .index = index, .best = *tuning};
        }
    }
}

/* Adam's direction: about 1 in size while the gradient keeps its sign. */
static double direction(moments *m, double gradient) {
    const float keep_mean = 0.7f, keep_square = 0.9f;
    float g = (float)gradient;
    bool first = m->square == 0;
    m->mean = first ? g : keep_mean * m->mean + (1 - keep_mean) * g;
    m->square = first ? g * g : keep_square * m->square + (1 - keep_square) * g * g;
    double size = m->mean / sqrtf(m->square);
    return isfinite(size) ? size : 0;
}

/* Move a parameter against its gradient, within [0, limit]. `lever` is the most that a unit of the
 * parameter can move the bound, in units of `scale`; a step moves it by at most `rate` of those. */
static void descend(const struct rd_tuner *t, float *parameter, moments *m, double gradient,
                    double lever, double limit) {
    double step = t->rate * fmin(limit, 1 / lever) * direction(m, gradient);
    if (step != 0 && isfinite(step))
        *parameter = (float)fmin(fmax(*parameter - step, 0), fmin(limit, FLT_MAX));
}

static void step_neuron(const rd_bounder *b, struct rd_tuner *t, tunable *tunable_neuron,
                        rd_tuning *tuning, double scale) {
    int index = tunable_neuron->index;
    const rd_stage *stage = &b->model->stages[tunable_neuron->stage];
    const rd_neuron *n = &b->neurons[index];
    const rd_piece *piece = &t->pieces[index];
    moments *m = tunable_neuron->moments;
    double delta = b->values.delta[index],
           sums[2] = {b->values.z[index], b->values.z[index] + delta};

    for (int side = RD_A; side <= RD_B; side++) {
        double on_output = side == RD_A ? piece->on_a : piece->on_b;
        double width = rd_width(n->sum[side]) / scale, sum = sums[side] / scale;
        if (stage->kind == RD_RELU && rd_straddles(n->sum[side]) && on_output < 0)
            descend(t, &tuning->slope[side], m + side, on_output * sum, -on_output * width, 1);
        if (b->phase[side][index]) {
            descend(t, &tuning->multiplier[side], m + 4 + side, b->phase[side][index] * sum, width,
                    INFINITY);
        }
    }
    double on_d = (piece->on_d + piece->on_b) / scale;
    if (on_d != 0 && !rd_is_identity(stage->kind, n)) {
        double apart = rd_line_at(piece->b, sums[RD_B]) - rd_line_at(piece->a, sums[RD_A]);
        double tilt = fabs(piece->b.slope - piece->a.slope) * rd_width(n->sum[RD_A]);
        descend(t, &tuning->from_delta[piece->end], m + 2 + piece->end,
                on_d * (rd_line_at(piece->d, delta) - apart), fabs(on_d) * tilt, 1);
    }
}

/* The multipliers stay on the simplex, by exponentiated steps. They are kept as float32 values,
 * which is how a proof records them. */
static void step_weights(const rd_bounder *b, struct rd_tuner *t, rd_objective objective) {
    const rd_question *question = b->model->question;
    int top = b->model->layout[b->model->last].first;
    double soft_total = 0, mean = 0, total = 0;
    for (int m = 0; m < objective.count; m++)
        soft_total += question->member_is_soft[objective.first + m] ? t->weights[m] : 0;
    for (int m = 0; m < objective.count; m++) {
        t->values[m] = rd_row_value(question, question->member_row[objective.first + m],
                                    b->values.a + top, b->values.d + top);
        if (question->member_is_soft[objective.first + m])
            t->values[m] += log(fmax(t->weights[m], FLT_MIN) / fmax(soft_total, FLT_MIN));
        mean += t->weights[m] * t->values[m];
    }
    for (int m = 0; m < objective.count; m++) {
        double step = WEIGHT_RATE * t->rate * direction(&t->weight_moments[m], t->values[m] - mean);
        total += t->weights[m] = fmax(t->weights[m], LEAST_WEIGHT * t->rate) * exp(-step);
    }
    for (int m = 0; m < objective.count; m++)
        t->weights[m] = (float)(t->weights[m] / total);
}

/* The natural unit for a step: how much the bound's linear function varies over the box, and how
 * far the bound must fall. In a small box only the second lets a multiplier grow large enough. */
static double scale_of(const rd_bounder *b, double excess) {
    double scale = RD_TINY + (isfinite(excess) ? excess : 0);
    for (int i = 0; i < b->model->inputs; i++)
        scale += fabs(b->coefficients.a[i]) * rd_width(b->box[i]);
    return scale;
}

/* Few inputs, and cases of one member, get tuned only in small boxes with few kinks. There the
 * multipliers of splits come from a linear program. */
static bool solves_programs(const rd_model *model) {
    return !model->always_tunes && model->inputs <= RD_FEW_INPUTS;
}

/* Whether multipliers can tell z = 0 from y = 0. They are float32 values, and they pay for noise,
 * so where delta is too small a box that fixes the two signs apart would never close. */
static bool has_distinct_kinks(const rd_neuron *n) {
    double blur = 0x1p-20 * n->mass[RD_A] + 64 * (n->noise[RD_A] + n->noise[RD_B]);
    return rd_magnitude(n->sum[RD_DELTA]) > blur;
}

/* What fixing the sign of each sum could take off the bound, at a guess: the offsets of the upper
 * lines that it makes exact. */
static void note_slack(rd_bounder *b, const struct rd_tuner *t) {
    memset(b->slack, 0, 2 * (size_t)b->model->neurons * sizeof(double));
    for (int p = 0; p < t->count; p++) {
        int index = t->tunables[p].index;
        if (b->model->stages[t->tunables[p].stage].kind != RD_RELU)
            continue;
        const rd_piece *piece = &t->pieces[index];
        const rd_neuron *n = &b->neurons[index];
        double *slack = b->slack + 2 * index, delta = rd_centre(n->sum[RD_DELTA]);
        bool unstable[2] = {rd_straddles(n->sum[RD_A]), rd_straddles(n->sum[RD_B])};
        slack[RD_A] = unstable[RD_A] ? piece->on_a * piece->a.offset : 0;
        slack[RD_B] = unstable[RD_B] ? piece->on_b * piece->b.offset : 0;
        /* With y's sign fixed d is concave, so its upper bound is exact; with z's, its lower. */
        int side = piece->end == RD_UPPER ? RD_B : RD_A;
        double exact = piece->end == RD_UPPER ? fmax(delta, 0) : fmin(delta, 0);
        if (unstable[side]) {
            slack[side] += fabs(piece->on_d) *
                           (fabs(rd_line_at(piece->d, delta) - exact) + DOUBT_SHARE * fabs(delta));
        }
        /* The linear program is exact only once the other sign is fixed too. */
        if (solves_programs(b->model) && unstable[RD_A] != unstable[RD_B] && has_distinct_kinks(n))
            slack[unstable[RD_B]] += fabs((piece->on_d + piece->on_b) * delta);
    }
}

static void keep_best(rd_bounder *b, struct rd_tuner *t, const rd_node *node, int members) {
    for (int p = 0; p < t->count; p++)
        t->tunables[p].best = node->tuning[t->tunables[p].index];
    memcpy(t->best_weights, t->weights, (size_t)members * sizeof(double));
    memcpy(t->best_corner, b->corner, (size_t)b->model->inputs * sizeof(double));
    note_slack(b, t);
}

static void record_hints(rd_bounder *b, const struct rd_tuner *t, const rd_node *node, int c) {
    rd_memory *memory = b->arena.memory;
    const size_t word = sizeof(uint32_t);
    int32_t head[] = {node->root, node->depth, c};
    bool ok = rd_list_append(b->proof, memory, head, 3, word) &&
              rd_list_append(b->proof, memory, node->path, (size_t)node->depth, word);
    for (int m = 0; m < rd_case_size(b->model->question, c); m++)
        ok = ok && rd_list_append(b->proof, memory, &(float){(float)t->best_weights[m]}, 1, word);
    ok = ok && rd_list_append(b->proof, memory, &t->count, 1, word);
    for (int p = 0; p < t->count; p++) {
        ok = ok && rd_list_append(b->proof, memory, &t->tunables[p].index, 1, word) &&
             rd_list_append(b->proof, memory, &t->tunables[p].best, PARAMETERS, word);
    }
    b->arena.failed |= !ok;
}

/* Keep the inherited slopes, and give the splits the multipliers that are best for them. */
static void choose_multipliers(rd_bounder *b, struct rd_tuner *t, rd_node *node, int c,
                               double threshold) {
    rd_relaxation relaxation = {t->shapes, node->tuning, t->pieces};
    rd_objective objective = rd_objective_of_case(b->model->question, c);
    for (int p = 0; p < t->count; p++) {
        const rd_neuron *n = &b->neurons[t->tunables[p].index];
        rd_kind kind = b->model->stages[t->tunables[p].stage].kind;
        float *from_delta = node->tuning[t->tunables[p].index].from_delta;
        if (!rd_bends(kind, n->sum[RD_A]) && !rd_bends(kind, n->sum[RD_B]))
            from_delta[RD_UPPER] = from_delta[RD_LOWER] = 0; /* b less a is exact */
    }
    double bound = rd_single_row(b, relaxation, objective);
    rd_improve(&node->bounds[c], bound);
    if (!(bound < threshold)) {
        double point[RD_FEW_INPUTS];
        double low =
            threshold - 2 * (bound - threshold); /* closes an empty box with room to spare */
        rd_solve_multipliers(b, relaxation, objective, low, node->tuning, point);
        rd_improve(&node->bounds[c], rd_single_row(b, relaxation, objective));
        memcpy(b->corner, point, (size_t)b->model->inputs * sizeof(double));
    }
    keep_best(b, t, node, objective.count);
}

static void optimise(rd_bounder *b, struct rd_tuner *t, rd_node *node, int c, double threshold,
                     int steps) {
    rd_relaxation relaxation = {t->shapes, node->tuning, t->pieces};
    rd_objective objective = rd_objective_of_case(b->model->question, c);
    objective.weights = t->weights;
    t->rate = FIRST_RATE;
    double best = INFINITY, scale = 0;
    for (int step = 0;; step++) {
        double bound = rd_single_row(b, relaxation, objective);
        if (bound < best || step == 0)
            keep_best(b, t, node, objective.count);
        rd_improve(&best, bound);
        if (best < threshold || step == steps || rd_must_stop(b))
            break;
        scale = step == 0 ? scale_of(b, bound - threshold) : scale;
        rd_run_relaxed(b, relaxation);
        for (int p = 0; p < t->count; p++)
            step_neuron(b, t, &t->tunables[p], &node->tuning[t->tunables[p].index], scale);
        if (objective.count > 1)
            step_weights(b, t, objective);
        t->rate *= RATE_DECAY;
    }
    rd_improve(&node->bounds[c], best);
}

void rd_tune(rd_bounder *b, rd_node *node, int c, double threshold) {
    struct rd_tuner *t = tuner_of(b);
    bool warm = node->tuning && node->tuned_case == c;
    if (!node->tuning)
        node->tuning = rd_allocate(b->arena.memory, rd_tuning_bytes(b->model));
    b->arena.failed |= !node->tuning;
    if (b->arena.failed)
        return;
    prepare(b, t, node, c, warm);
    if (b->has_phases && solves_programs(b->model))
        choose_multipliers(b, t, node, c, threshold);
    else
        optimise(b, t, node, c, threshold, warm ? WARM_STEPS : COLD_STEPS);

    node->tuned_case = c;
    for (int m = 0; m < rd_case_size(b->model->question, c); m++)
        node->tuning[b->model->neurons + m].multiplier[0] = (float)t->best_weights[m];
    for (int p = 0; p < t->count; p++)
        node->tuning[t->tunables[p].index] = t->tunables[p].best;
    memcpy(b->corner, t->best_corner, (size_t)b->model->inputs * sizeof(double));
    if (b->proof && node->bounds[c] < threshold)
        record_hints(b, t, node, c);
}
