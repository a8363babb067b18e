/* The search for the parameters of single_row.c's bound: projected gradient descent with Adam's
 * steps, or in a small box with splits on neurons, a linear program. Every iterate's bound is sound
 * by itself, so nothing here needs an error analysis. */
#include "tune/tuning.h"

#include "tune/multipliers.h"

/* Steps from the parent's parameters, from the default ones, and for an inner sum. */
enum { WARM_STEPS = 15, COLD_STEPS = 20, SUM_STEPS = 12 };
static const double FIRST_RATE = 0.1, RATE_DECAY = 0.93;
static const double FIRST_SUM_RATE = 0.25, SUM_RATE_DECAY = 0.87;

_Static_assert(WARM_STEPS <= COLD_STEPS, "a descent's record has room for the cold steps");

/* Among this many neurons with parameters, one split moves the best ones little. A warm descent
 * then starts near its end, and is judged by its pace over a few steps. */
enum { MANY_TUNABLES = 64, PACE_STEPS = 3 };

/* With more unstable neurons than this, their lines lose more than a descent's multipliers do. */
enum { PROGRAM_KINKS = 8 };

/* In units of the rate: a multiplier's step, and the least that it steps from. */
static const double WEIGHT_RATE = 2, LEAST_WEIGHT = 0.02;

/* More members than this share that least weight, or together they would drown the useful ones. */
static const double FEW_MEMBERS = 20;

/* Knowing whether d is 0 or delta narrows later ranges; this much of |delta| counts for that. */
static const double DOUBT_SHARE = 0.15;

rd_tuner rd_tuner_new(const rd_bounder *b, rd_arena *arena) {
    const rd_model *model = b->model;
    return (rd_tuner){.tunables = RD_TAKE(arena, model->neurons, rd_tunable),
                      .corner = RD_ZEROS(arena, model->inputs, double),
                      .slack = RD_ZEROS(arena, 2 * model->neurons, double),
                      .row = rd_row_new(b, arena),
                      .weights = RD_TAKE(arena, model->largest_case, double),
                      .best_weights = RD_TAKE(arena, model->largest_case, double),
                      .values = RD_TAKE(arena, model->largest_case, double),
                      .weight_moments = RD_TAKE(arena, model->largest_case, rd_moments)};
}

/* List a neuron if it has parameters. Without inherited ones it starts from the default relaxation.
 */
static void enlist(rd_tuner *t, int k, int index, rd_start start) {
    const rd_bounder *b = t->row.bounder;
    rd_kind kind = b->model->stages[k].kind;
    const rd_neuron *n = &b->neurons[index];
    rd_shape *shape = &t->row.shapes[index];
    rd_tuning *tuning = &start.tuning[index];
    if (!start.warm)
        *tuning = (rd_tuning){.multiplier = {0, 0}};
    if (rd_is_identity(kind, n) && !b->phase[RD_A][index] && !b->phase[RD_B][index])
        return;
    rd_shape_of(kind, n, b->model->compares, shape);
    for (int side = 0; side < 2 && (!start.warm || index == start.restarted); side++) {
        tuning->slope[side] = (float)(side == RD_A ? shape->a : shape->b)[RD_LOWER].slope;
        tuning->from_delta[side] = shape->from_delta[side];
    }
    t->tunables[t->count++] = (rd_tunable){.stage = k, .index = index, .best = *tuning};
}

/* The row's `top` and `outputs` have been set. */
static void enlist_all(rd_tuner *t, rd_start start) {
    const rd_model *model = t->row.bounder->model;
    for (; t->count > 0; t->count--) /* of the last row that was tuned */
        memset(t->slack + 2 * t->tunables[t->count - 1].index, 0, 2 * sizeof(double));
    t->row.tuning = start.tuning;
    for (int k = 1, count; k <= t->row.top; k++) {
        const int *neurons = rd_row_neurons(&t->row, k, &count);
        for (int p = 0; p < count && !rd_stopped_at(model, p); p++)
            enlist(t, k, model->layout[k].first + neurons[p], start);
    }
}

static void prepare(rd_tuner *t, rd_objective guess, rd_start start) {
    const rd_model *model = t->row.bounder->model;
    t->row.top = model->last;
    rd_list_outputs(t->row.bounder, &guess, 1, &t->row.outputs);
    for (int m = 0; m < guess.count; m++) {
        t->weights[m] =
            start.warm ? *rd_member_multiplier(model, start.tuning, m) : guess.weights[m];
        t->weight_moments[m] = (rd_moments){0, 0};
    }
    enlist_all(t, start);
}

/* Adam's direction: about 1 in size while the gradient keeps its sign. */
static double direction(rd_moments *m, double gradient) {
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
static void descend(const rd_tuner *t, float *parameter, rd_moments *m, double gradient,
                    double lever, double limit) {
    double step = t->rate * fmin(limit, 1 / lever) * direction(m, gradient);
    if (step != 0 && isfinite(step))
        *parameter = (float)fmin(fmax(*parameter - step, 0), fmin(limit, FLT_MAX));
}

static void step_neuron(rd_tuner *t, rd_tunable *tunable, double scale) {
    const rd_bounder *b = t->row.bounder;
    const rd_vectors *values = &t->row.values;
    int index = tunable->index;
    rd_tuning *tuning = &t->row.tuning[index];
    const rd_stage *stage = &b->model->stages[tunable->stage];
    const rd_neuron *n = &b->neurons[index];
    const rd_piece *piece = &t->row.pieces[index];
    rd_moments *m = tunable->moments;
    double delta = values->delta[index], sums[2] = {values->z[index], values->z[index] + delta};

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
                on_d * (rd_piece_d(piece, sums[RD_A], delta) - apart), fabs(on_d) * tilt, 1);
    }
}

static void step_neurons(rd_tuner *t, rd_objective objective, double scale) {
    rd_run_relaxed(&t->row, objective, t->row.corner);
    for (int p = 0; p < t->count && !rd_stopped_at(t->row.bounder->model, p); p++)
        step_neuron(t, &t->tunables[p], scale);
}

/* The multipliers stay on the simplex, by exponentiated steps. They are kept as float32 values,
 * which is how a proof records them. */
static void step_weights(rd_tuner *t, rd_objective objective) {
    const rd_model *model = t->row.bounder->model;
    const rd_question *question = model->question;
    int top = model->layout[model->last].first;
    double soft_total = 0, mean = 0, total = 0;
    double least = LEAST_WEIGHT * t->rate * fmin(1, FEW_MEMBERS / objective.count);
    for (int m = 0; m < objective.count; m++)
        soft_total += question->member_is_soft[objective.first + m] ? t->weights[m] : 0;
    for (int m = 0; m < objective.count; m++) {
        t->values[m] = rd_row_value(question, question->member_row[objective.first + m],
                                    t->row.values.a + top, t->row.values.d + top);
        if (question->member_is_soft[objective.first + m])
            t->values[m] += log(fmax(t->weights[m], FLT_MIN) / fmax(soft_total, FLT_MIN));
        mean += t->weights[m] * t->values[m];
    }
    for (int m = 0; m < objective.count; m++) {
        double step = WEIGHT_RATE * t->rate * direction(&t->weight_moments[m], t->values[m] - mean);
        total += t->weights[m] = fmax(t->weights[m], least) * exp(-step);
    }
    for (int m = 0; m < objective.count; m++)
        t->weights[m] = (float)(t->weights[m] / total);
}

/* The natural unit for a step: how much the bound's linear function varies over the box, and how
 * far the bound must fall. In a small box only the second lets a multiplier grow large enough. */
static double scale_of(const rd_row *row, double excess) {
    const rd_bounder *b = row->bounder;
    double scale = RD_TINY + (isfinite(excess) ? excess : 0);
    for (int i = 0; i < b->model->inputs; i++)
        scale += fabs(row->coefficients.a[i]) * rd_width(b->box[i]);
    return scale;
}

/* Few inputs, and cases whose members need no mixing, get tuned only in small boxes with few kinks.
 * There the multipliers of splits come from a linear program. */
static bool only_solves_programs(const rd_model *model) {
    return !model->always_tunes && model->inputs <= RD_FEW_INPUTS;
}

/* Elsewhere it follows the descent, once few kinks are left. Its multipliers fit these very lines.
 * A checker's differ a little, and it can make up for that by halving only among few inputs. */
static bool program_pays(const rd_tuner *t) {
    const rd_bounder *b = t->row.bounder;
    if (only_solves_programs(b->model))
        return true;
    if (b->model->inputs > (b->model->options.record_proof ? RD_FEW_INPUTS : RD_MOST_VARIABLES))
        return false;
    int kinks = 0;
    for (int p = 0; p < t->count; p++) {
        rd_kind kind = b->model->stages[t->tunables[p].stage].kind;
        kinks += rd_is_unstable(kind, &b->neurons[t->tunables[p].index]);
    }
    return kinks <= PROGRAM_KINKS;
}

/* Whether multipliers can tell z = 0 from y = 0. They are float32 values, and they pay for noise,
 * so where delta is too small a box that fixes the two signs apart would never close. */
static bool has_distinct_kinks(const rd_neuron *n) {
    double resolution = 0x1p-20 * n->mass[RD_A] + 64 * (n->noise[RD_A] + n->noise[RD_B]);
    return rd_magnitude(n->sum[RD_DELTA]) > resolution;
}

/* What fixing the sign of each sum could take off the bound, at a guess: the offsets of the upper
 * lines that it makes exact. */
static void note_slack(rd_tuner *t) {
    const rd_bounder *b = t->row.bounder;
    for (int p = 0; p < t->count && !rd_stopped_at(b->model, p); p++) {
        int index = t->tunables[p].index;
        if (b->model->stages[t->tunables[p].stage].kind != RD_RELU)
            continue;
        const rd_piece *piece = &t->row.pieces[index];
        const rd_neuron *n = &b->neurons[index];
        double *slack = t->slack + 2 * index, delta = rd_centre(n->sum[RD_DELTA]);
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
        if (t->solves_programs && unstable[RD_A] != unstable[RD_B] && has_distinct_kinks(n))
            slack[unstable[RD_B]] += fabs((piece->on_d + piece->on_b) * delta);
    }
}

static void keep_best(rd_tuner *t, int members, const double *corner) {
    for (int p = 0; p < t->count; p++)
        t->tunables[p].best = t->row.tuning[t->tunables[p].index];
    memcpy(t->best_weights, t->weights, (size_t)members * sizeof(double));
    memcpy(t->corner, corner, (size_t)t->row.bounder->model->inputs * sizeof(double));
    note_slack(t);
}

static void return_to_best(rd_tuner *t, int members) {
    for (int p = 0; p < t->count; p++)
        t->row.tuning[t->tunables[p].index] = t->tunables[p].best;
    memcpy(t->weights, t->best_weights, (size_t)members * sizeof(double));
}

/* Keep the slopes, and give the splits and the members the multipliers that are best for them.
 * `found` is what a descent has reached, whose parameters stay unless these do better. */
static double choose_multipliers(rd_tuner *t, rd_objective objective, double threshold,
                                 double found) {
    const rd_bounder *b = t->row.bounder;
    for (int p = 0; p < t->count; p++) {
        const rd_neuron *n = &b->neurons[t->tunables[p].index];
        rd_kind kind = b->model->stages[t->tunables[p].stage].kind;
        float *from_delta = t->row.tuning[t->tunables[p].index].from_delta;
        if (!rd_bends(kind, n->sum[RD_A]) && !rd_bends(kind, n->sum[RD_B]))
            from_delta[RD_UPPER] = from_delta[RD_LOWER] = 0; /* b less a is exact */
    }
    double best = INFINITY, bound = rd_single_row(&t->row, objective), point[RD_MOST_VARIABLES];
    rd_improve(&best, bound);
    if (bound < threshold) {
        keep_best(t, objective.count, t->row.corner);
        return best;
    }
    double low = threshold - 2 * (bound - threshold); /* closes an empty box with room to spare */
    rd_solve_multipliers(&t->row, objective, low, t->weights, point);
    rd_improve(&best, rd_single_row(&t->row, objective));
    if (best > found)
        return found;
    keep_best(t, objective.count, point);
    return best;
}

/* Whether the steps that are left would close the case, at the pace of the last few. If not, they
 * are better spent on the box's children, which go on from the same parameters. */
static bool may_close(const rd_tuner *t, const double *excesses, int step) {
    bool has_goal = isfinite(excesses[step]); /* a fixed depth has none */
    if (t->count < MANY_TUNABLES || step < PACE_STEPS || !has_goal)
        return step < WARM_STEPS;
    double pace = (excesses[step - PACE_STEPS] - excesses[step]) / PACE_STEPS;
    return step < WARM_STEPS && pace * (WARM_STEPS - step) > excesses[step];
}

static double optimise(rd_tuner *t, rd_objective objective, double threshold, bool warm) {
    const rd_model *model = t->row.bounder->model;
    t->rate = FIRST_RATE;
    double best = INFINITY, scale = 0, excesses[COLD_STEPS + 1];
    for (int step = 0;; step++) {
        double bound = rd_single_row(&t->row, objective);
        if (bound < best || step == 0)
            keep_best(t, objective.count, t->row.corner);
        rd_improve(&best, bound);
        excesses[step] = best - threshold;
        bool goes_on = warm ? may_close(t, excesses, step) : step < COLD_STEPS;
        if (best < threshold || !goes_on || rd_stopped(model))
            return best;
        scale = step == 0 ? scale_of(&t->row, bound - threshold) : scale;
        step_neurons(t, objective, scale);
        if (objective.count > 1)
            step_weights(t, objective);
        t->rate *= RATE_DECAY;
    }
}

double rd_tune(rd_tuner *t, int c, rd_start start) {
    const rd_bounder *b = t->row.bounder;
    rd_objective objective = rd_objective_of_case(b->model->question, c);
    prepare(t, objective, start);
    objective.weights = t->weights;
    t->solves_programs = program_pays(t);
    double bound = INFINITY, threshold = b->thresholds[c];
    bool descends = !b->has_phases || !only_solves_programs(b->model);
    if (descends) {
        bound = optimise(t, objective, threshold, start.warm);
        return_to_best(t, objective.count);
    }
    bool has_multipliers = b->has_phases || objective.count > 1;
    bool fell_short = isfinite(threshold) && !(bound < threshold);
    if (!descends || (has_multipliers && fell_short && t->solves_programs)) {
        bound = choose_multipliers(t, objective, threshold, bound);
        return_to_best(t, objective.count);
    }
    for (int m = 0; m < objective.count; m++)
        *rd_member_multiplier(b->model, start.tuning, m) = (float)t->best_weights[m];
    return bound;
}

double rd_tune_sum(rd_tuner *t, rd_signed_sum sum, rd_tuning *scratch) {
    t->row.top = sum.stage;
    t->row.outputs.neurons[0] = sum.neuron;
    t->row.outputs.count = 1;
    enlist_all(t, (rd_start){scratch, false, -1});
    t->rate = FIRST_SUM_RATE;
    double best = INFINITY, scale = 0;
    for (int step = 0;; step++) {
        double bound = rd_single_sum(&t->row, sum);
        rd_improve(&best, bound);
        if (best < 0 || step == SUM_STEPS || rd_stopped(t->row.bounder->model))
            return best;
        scale = step == 0 ? scale_of(&t->row, bound) : scale;
        step_neurons(t, (rd_objective){.count = 0}, scale);
        t->rate *= SUM_RATE_DECAY;
    }
}
