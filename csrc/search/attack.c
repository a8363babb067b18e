#include "search/attack.h"

#include <string.h>

#include "bounds/objective.h"

/* Steps follow the gradient's sign. The first is this share of the box, and each is shorter. */
enum { STEPS = 10 };
static const double FIRST_STEP = 0.3, STEP_DECAY = 0.7;

void rd_attacker_init(rd_attacker *a, rd_bounder *b, rd_tally *tally, uint64_t seed) {
    const rd_model *model = b->model;
    *a = (rd_attacker){.bounder = b,
                       .tally = tally,
                       .point = RD_TAKE(&b->arena, model->inputs, double),
                       .row_values = RD_TAKE(&b->arena, model->question->row_count, double),
                       .weights = RD_TAKE(&b->arena, model->largest_case, double),
                       .random = seed};
}

/* A linear congruential generator with Knuth's constants; its high bits are random enough. */
static double uniform(rd_attacker *a) {
    a->random = a->random * 6364136223846793005u + 1442695040888963407u;
    return (double)(a->random >> 11) * 0x1p-53;
}

static void evaluate(rd_bounder *b, const double *point) {
    const rd_model *model = b->model;
    rd_vectors *v = &b->values;
    memcpy(v->a, point, (size_t)model->inputs * sizeof(double));
    for (int k = 1; k <= model->last; k++) {
        const rd_stage *stage = &model->stages[k];
        rd_apply_stage(model, v, k, model->in_order, stage->width);
        for (int i = 0, index = model->layout[k].first; i < stage->width; i++, index++) {
            double z = v->z[index], y = z + v->delta[index];
            bool passes = stage->kind == RD_LINEAR || (stage->kind == RD_RELU && z > 0 && y > 0);
            v->a[index] = rd_activate(stage->kind, z);
            v->d[index] = passes ? v->delta[index] : rd_activate(stage->kind, y) - v->a[index];
        }
    }
}

/* A case's value, and in `weights` its derivative in each member's row. */
static double weigh_members(const rd_attacker *a, int c, double *weights) {
    const rd_question *question = a->bounder->model->question;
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
    const rd_model *model = a->bounder->model;
    const rd_question *question = model->question;
    const rd_vectors *v = &a->bounder->values;
    int top = model->layout[model->last].first;
    evaluate(a->bounder, point);
    for (int row = 0; row < question->row_count; row++)
        a->row_values[row] = rd_row_value(question, row, v->a + top, v->d + top);
    for (int c = 0; c < question->case_count; c++) {
        double value = node->bounds[c] > -INFINITY ? rd_case_value(a, c) : -INFINITY;
        if (value > a->tally->reached[c] && value < INFINITY) {
            a->tally->reached[c] = value;
            a->found_violation |= !question->narrowing && value >= question->threshold;
            rd_tally_offer(a->tally, model, c % (a->tally->slots - 1), value, node->root, point);
        }
    }
}

/* Case c's gradient at the point that was last tried, into the inputs' `coefficients.a`. */
static void differentiate(rd_attacker *a, int c) {
    const rd_model *model = a->bounder->model;
    rd_vectors *g = &a->bounder->coefficients, *v = &a->bounder->values;
    rd_objective objective = rd_objective_of_case(model->question, c);
    int top = model->layout[model->last].first;
    weigh_members(a, c, a->weights);
    objective.weights = a->weights;
    memset(g->a, 0, (size_t)top * sizeof(double));
    memset(g->d, 0, (size_t)top * sizeof(double));
    rd_objective_coefficients(model, objective, g->a + top, g->d + top);
    for (int k = model->last; k > 0; k--) {
        const rd_stage *stage = &model->stages[k];
        for (int i = 0, index = model->layout[k].first; i < stage->width; i++, index++) {
            double slope_a = rd_derivative(stage->kind, v->z[index]);
            double slope_b = rd_derivative(stage->kind, v->z[index] + v->delta[index]);
            g->z[index] = g->a[index] * slope_a + g->d[index] * (slope_b - slope_a);
            g->delta[index] = stage->shared ? 0 : g->d[index] * slope_b;
        }
        rd_apply_stage_transposed(model, g, k, model->in_order, stage->width);
    }
}

void rd_attack(rd_attacker *a, const rd_node *node, int c, bool from_corner) {
    rd_bounder *b = a->bounder;
    int inputs = b->model->inputs;
    const double *lower = b->model->problem.lower + (size_t)node->root * (size_t)inputs;
    const double *upper = b->model->problem.upper + (size_t)node->root * (size_t)inputs;
    for (int i = 0; i < inputs; i++) {
        double share = uniform(a), x = (1 - share) * lower[i] + share * upper[i];
        a->point[i] = from_corner ? b->corner[i] : fmin(fmax(x, lower[i]), upper[i]);
    }
    rd_try_point(a, node, a->point);
    double step = FIRST_STEP;
    for (int s = 0; s < STEPS && !rd_must_stop(b); s++, step *= STEP_DECAY) {
        bool moved = false;
        differentiate(a, c);
        for (int i = 0; i < inputs; i++) {
            double width = from_corner ? rd_width(b->box[i]) : upper[i] - lower[i];
            double slope = b->coefficients.a[i];
            double x = a->point[i] + step * width * ((slope > 0) - (slope < 0));
            x = x > upper[i] ? upper[i] : x >= lower[i] ? x : lower[i];
            moved |= x != a->point[i];
            a->point[i] = x;
        }
        if (!moved)
            return;
        rd_try_point(a, node, a->point);
    }
}
