#include "search/attack.h"

#include "passes/objective.h"

/* Steps follow the sign of the gradient's running sum. Over an attack their length, as a share of
 * the box, shrinks from the first value to the last. */
enum { FEW_STEPS = 10, MANY_STEPS = 40 };
static const double FIRST_STEP = 0.3, LAST_STEP = 0.01, MOMENTUM = 0.5;

/* A case with more members than this is too costly to try where it has closed. */
enum { FEW_MEMBERS = 32 };

/* The smoothing starts at a random value between these two, and shrinks by the last. */
static const double MOST_SMOOTHING = 0.6, LEAST_SMOOTHING = 0.06, SMOOTHING_DECAY = 0.05;

rd_attacker rd_attacker_new(const rd_model *model, rd_arena *arena, rd_tally *tally,
                            uint64_t seed) {
    return (rd_attacker){.model = model,
                         .tally = tally,
                         .values = rd_vectors_new(model, arena),
                         .gradient = rd_vectors_new(model, arena),
                         .mover = rd_mover_new(model, arena),
                         .reach = RD_TAKE(arena, model->inputs, rd_range),
                         .point = RD_TAKE(arena, model->inputs, double),
                         .heading = RD_TAKE(arena, model->inputs, double),
                         .row_values = RD_ZEROS(arena, model->question->row_count, double),
                         .weights = RD_TAKE(arena, model->largest_case, double),
                         .random = seed};
}

/* A linear congruential generator with Knuth's constants; its high bits are random enough. */
static double uniform(rd_attacker *a) {
    a->random = a->random * 6364136223846793005u + 1442695040888963407u;
    return (double)(a->random >> 11) * 0x1p-53;
}

/* At the inputs in `v`. */
static void evaluate(const rd_model *model, rd_vectors *v) {
    for (int k = 1; k <= model->last; k++) {
        const rd_stage *stage = &model->stages[k];
        rd_apply_stage(model, v, k, model->layout[k].order, stage->width);
        for (int i = 0; i < stage->width && !rd_stopped_at(model, i); i++) {
            int index = model->layout[k].first + i;
            double z = v->z[index], y = z + v->delta[index];
            bool passes = stage->kind == RD_LINEAR || (stage->kind == RD_RELU && z > 0 && y > 0);
            v->a[index] = rd_activate(stage->kind, z);
            v->d[index] = passes ? v->delta[index] : rd_activate(stage->kind, y) - v->a[index];
        }
    }
}

/* A case's value, and in `weights` its derivative in each member's row. */
static double weigh_members(const rd_attacker *a, int c, double *weights) {
    const rd_question *question = a->model->question;
    int first = question->case_start[c], count = rd_case_size(question, c), least_hard = 0;
    double hard = INFINITY, least_soft = INFINITY, total = 0;
    for (int m = 0; m < count; m++) {
        double value = a->row_values[question->member_row[first + m]];
        if (question->member_is_soft[first + m]) {
            least_soft = rd_min(least_soft, value);
        } else if (!(value >= hard)) {
            hard = value;
            least_hard = m;
        }
    }
    for (int m = 0; m < count; m++) {
        double value = a->row_values[question->member_row[first + m]];
        total += weights[m] = question->member_is_soft[first + m] ? exp(least_soft - value) : 0;
    }
    double soft = total > 0 ? least_soft - log(total) : INFINITY;
    for (int m = 0; m < count; m++)
        weights[m] = soft < hard ? weights[m] / total : m == least_hard;
    return rd_min(soft, hard);
}

double rd_case_value(const rd_attacker *a, int c) { return weigh_members(a, c, a->weights); }

void rd_try_point(rd_attacker *a, const rd_node *node, const double *point) {
    const rd_model *model = a->model;
    const rd_question *question = model->question;
    const rd_vectors *v = &a->values;
    int top = model->layout[model->last].first;
    memcpy(v->a, point, (size_t)model->inputs * sizeof(double));
    bool is_inside = rd_move_inside(&a->mover, node->root, NULL, v->a);
    evaluate(model, &a->values);
    if (rd_stopped(model))
        return;
    for (int row = 0; row < question->row_count; row++)
        a->row_values[row] = rd_row_value(question, row, v->a + top, v->d + top);
    for (int c = 0; c < question->case_count && is_inside; c++) {
        /* A distance counts wherever it is reached, even in a box that a split left to one case. */
        bool counts = question->narrowing || node->bounds[c] > -INFINITY;
        counts &= rd_case_size(question, c) <= FEW_MEMBERS || rd_is_open(node->bounds[c], 0);
        double value = counts ? rd_case_value(a, c) : -INFINITY;
        if (value > a->tally->reached[c] && value < INFINITY) {
            a->tally->reached[c] = value;
            a->found_violation |= !question->narrowing && value >= question->threshold;
            rd_tally_offer(a->tally, model, c % (a->tally->slots - 1), value, node->root, v->a);
        }
    }
}

/* Between close networks, d jumps from 0 to delta within a thin band, and the exact gradient does
 * not see that coming. So an unstable ReLU's step in slope is spread over a share of its range. */
static double smoothed_slope(rd_kind kind, double sum, double spread) {
    if (kind == RD_RELU && spread > 0 && spread < INFINITY)
        return 0.5 + 0.5 * sum / sqrt(sum * sum + spread * spread);
    return rd_derivative(kind, sum);
}

/* Case c's gradient at the point that was last tried, into the inputs' `gradient.a`. */
static void differentiate(rd_attacker *a, const rd_node *node, int c, double smoothing) {
    const rd_model *model = a->model;
    rd_vectors *g = &a->gradient, *v = &a->values;
    rd_objective objective = rd_objective_of_case(model->question, c);
    int top = model->layout[model->last].first;
    weigh_members(a, c, a->weights);
    objective.weights = a->weights;
    rd_clear(model, g->a, (size_t)top * sizeof(double));
    rd_clear(model, g->d, (size_t)top * sizeof(double));
    rd_objective_coefficients(model, objective, model->in_order, model->neurons - top, g->a + top,
                              g->d + top);
    for (int k = model->last; k > 0; k--) {
        const rd_stage *stage = &model->stages[k];
        for (int i = 0; i < stage->width && !rd_stopped_at(model, i); i++) {
            int index = model->layout[k].first + i;
            const rd_range *range = node->neurons ? node->neurons[index].sum : NULL;
            double spread = range && rd_straddles(*range) ? smoothing * rd_width(*range) : 0;
            double slope_a = smoothed_slope(stage->kind, v->z[index], spread);
            double slope_b = smoothed_slope(stage->kind, v->z[index] + v->delta[index], spread);
            g->z[index] = g->a[index] * slope_a + g->d[index] * (slope_b - slope_a);
            g->delta[index] = stage->shared ? 0 : g->d[index] * slope_b;
        }
        rd_apply_stage_transposed(model, g, k, model->layout[k].order, stage->width);
    }
}

/* Where points are costly, a climb ends once `bound` could not ask for a better one. */
static bool is_near_enough(const rd_attacker *a, const rd_node *node, int c) {
    const rd_question *question = a->model->question;
    return a->model->sites && question->narrowing &&
           node->bounds[c] < (1 + question->gap) * a->tally->reached[c];
}

void rd_attack(rd_attacker *a, const rd_node *node, int c, const rd_range *box,
               const double *corner) {
    const rd_model *model = a->model;
    int inputs = model->inputs;
    for (int i = 0; i < inputs; i++) {
        rd_range root = rd_root_range(model, node->root, i);
        double share = uniform(a), x = (1 - share) * root.lo + share * root.hi;
        a->point[i] = corner ? corner[i] : rd_clamp(x, root);
    }
    rd_try_point(a, node, a->point);
    if (a->mover.polytope) /* a step keeps to the halfspaces only if it starts in them */
        memcpy(a->point, a->values.a, (size_t)inputs * sizeof(double));
    int steps = model->always_tunes && node->depth > 0 ? MANY_STEPS : FEW_STEPS;
    double smoothing = MOST_SMOOTHING * pow(LEAST_SMOOTHING / MOST_SMOOTHING, uniform(a));
    for (int s = 0; s < steps && !rd_stopped(model) && !is_near_enough(a, node, c); s++) {
        double done = s / (steps - 1.0), step = FIRST_STEP * pow(LAST_STEP / FIRST_STEP, done);
        differentiate(a, node, c, smoothing * pow(SMOOTHING_DECAY, done));
        for (int i = 0; i < inputs; i++) {
            rd_range root = rd_root_range(model, node->root, i);
            double length = step * rd_width(corner ? box[i] : root), x = a->point[i];
            a->reach[i] = (rd_range){rd_clamp(x - length, root), rd_clamp(x + length, root)};
            a->heading[i] = a->gradient.a[i] + (s > 0 ? MOMENTUM * a->heading[i] : 0);
        }
        rd_move_uphill(&a->mover, node->root, a->reach, a->heading, a->point);
        rd_try_point(a, node, a->point);
    }
}
