#include "passes/ranges.h"

#include "passes/cases.h"
#include "passes/intervals.h"

static double largest_product(double coefficient, rd_range x) {
    return coefficient == 0 ? 0 : coefficient * (coefficient > 0 ? x.hi : x.lo);
}

/* An output may enter several members, so its coefficients are added up first and used once. */
static double bound_objective(rd_bounder *b, rd_objective objective) {
    const rd_question *question = b->model->question;
    double *on_a = b->on_a, *on_d = b->on_d, sum = 0, size = 0, terms = 2;
    RD_EACH_ENTRY(question, objective, m, e) {
        on_a[question->output[e]] = on_d[question->output[e]] = 0;
    }
    RD_EACH_ENTRY(question, objective, m, e) {
        on_a[question->output[e]] += objective.weights[m] * question->on_a[e];
        on_d[question->output[e]] += objective.weights[m] * question->on_delta[e];
    }
    RD_EACH_ENTRY(question, objective, m, e) {
        int i = question->output[e];
        rd_range out[3];
        rd_outputs(b->model->stages[b->model->last].kind, &rd_neurons(b, b->model->last)[i], out);
        double of_a = largest_product(on_a[i], out[RD_A]);
        double of_d = largest_product(on_d[i], out[RD_DELTA]);
        sum += of_a + of_d;
        size += fabs(of_a) + fabs(of_d);
        terms++;
        on_a[i] = on_d[i] = 0;
    }
    return sum + (2 * rd_gamma(terms, RD_ROUNDOFF64) * size + RD_TINY);
}

static void bound_objectives(rd_bounder *b, const rd_objective *objectives, int count,
                             double *bounds) {
    for (int r = 0; r < count; r++)
        bounds[r] = bound_objective(b, objectives[r]);
}

/* A checker tries its ranges too. They are about as tight as these only where rows give both. */
static bool checker_can_follow(const rd_model *model) { return model->has_curves && !model->sites; }

/* Ranges do not say where they are reached, so the worst case stays that of the last real pass. */
void rd_bound_by_ranges(rd_bounder *b) {
    static const rd_objective_bounder by_ranges = {bound_objectives, NULL};
    int worst = b->worst;
    if (!b->model->options.record_proof || checker_can_follow(b->model))
        rd_bound_cases(b, &by_ranges);
    b->worst = worst;
}

bool rd_interval_pass(rd_bounder *b) {
    for (int k = 1; k <= b->model->last; k++) {
        int bent, live = rd_sort_neurons(b, k, &bent);
        rd_intervals(b, k, b->sorted[0], live);
        if (!rd_accept_stage(b, k))
            return false;
    }
    rd_bound_by_ranges(b);
    return true;
}
