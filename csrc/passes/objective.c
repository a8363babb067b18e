/* Where a case's value is not negative, every hard row g has w * g >= 0. For the soft rows, with
 * M the sum of their multipliers, Gibbs' inequality gives
 *
 *     0 <= -M * log(sum(exp(-g))) <= sum(w * g) + sum(w * log(w / M)),
 *
 * so the second sum, which is negative, may join the constant. With the best multipliers this is
 * the exact constraint on a softmax confidence, not a relaxation of it. */
#include "passes/objective.h"

#include <stdlib.h>

static void list_output(const rd_layer *layer, rd_output_list *list, int i) {
    if (layer->place[i] >= 0 && !list->is_listed[i]) {
        list->is_listed[i] = true;
        list->places[list->count++] = layer->place[i];
    }
}

static int ascending(const void *x, const void *y) { return *(const int *)x - *(const int *)y; }

void rd_list_outputs(const rd_bounder *b, const rd_objective *objectives, int count,
                     rd_output_list *list) {
    const rd_model *model = b->model;
    const rd_question *question = model->question;
    const rd_layer *layer = &b->layers[model->last];
    int top = model->layout[model->last].first;
    list->count = list->bent = 0;
    for (const rd_objective *each = objectives; each != objectives + count; each++) {
        for (int m = each->first; m < each->first + each->count; m++) {
            int row = question->member_row[m];
            for (int e = question->row_start[row]; e < question->row_start[row + 1]; e++)
                list_output(layer, list, question->output[e]);
        }
    }
    for (int index = top; index < model->neurons && b->has_phases; index++) {
        if (b->phase[RD_A][index] || b->phase[RD_B][index])
            list_output(layer, list, index - top);
    }
    qsort(list->places, (size_t)list->count, sizeof(int), ascending);
    for (int p = 0; p < list->count; p++) {
        list->neurons[p] = layer->live[list->places[p]];
        list->is_listed[list->neurons[p]] = false;
        list->bent += list->places[p] < layer->bent;
    }
}

void rd_objective_coefficients(const rd_model *model, rd_objective objective, const int *outputs,
                               int count, double *on_a, double *on_d) {
    const rd_question *question = model->question;
    for (int p = 0; p < count; p++)
        on_a[outputs[p]] = on_d[outputs[p]] = 0;
    RD_EACH_ENTRY(question, objective, m, e) {
        on_a[question->output[e]] += objective.weights[m] * question->on_a[e];
        on_d[question->output[e]] += objective.weights[m] * question->on_delta[e];
    }
}

static double soft_constant(const rd_question *question, rd_objective objective) {
    double total = 0, sum = 0;
    for (int m = 0; m < objective.count; m++)
        total += question->member_is_soft[objective.first + m] ? objective.weights[m] : 0;
    for (int m = 0; m < objective.count; m++) {
        double w = objective.weights[m];
        if (question->member_is_soft[objective.first + m] && w > RD_TINY && w < total)
            sum += w * log(w / total);
    }
    /* Far more than the rounding of the total, the logarithms and the sum. */
    return sum + (total - sum) * objective.count * 0x1p-40;
}

double rd_objective_constant(const rd_bounder *b, rd_objective objective) {
    const rd_question *question = b->model->question;
    const rd_neuron *neurons = rd_neurons(b, b->model->last);
    double constant = soft_constant(question, objective), size = fabs(constant), reach = 1;
    int terms = objective.count + 4;
    for (int m = 0; m < objective.count; m++) {
        int row = question->member_row[objective.first + m];
        double w = objective.weights[m];
        constant += w * question->offset[row];
        size += w * fabs(question->offset[row]);
        for (int e = question->row_start[row]; e < question->row_start[row + 1]; e++, terms++) {
            rd_range out[3];
            rd_outputs(b->model->stages[b->model->last].kind, &neurons[question->output[e]], out);
            double a = rd_magnitude(out[RD_A]), d = rd_magnitude(out[RD_DELTA]);
            size += w * (fabs(question->on_a[e]) * a + fabs(question->on_delta[e]) * d);
            reach += a + d;
        }
    }
    return constant + (2 * rd_gamma(terms, RD_ROUNDOFF64) * size + RD_TINY * reach);
}

double rd_row_value(const rd_question *question, int row, const double *a, const double *d) {
    double value = question->offset[row];
    for (int e = question->row_start[row]; e < question->row_start[row + 1]; e++) {
        int j = question->output[e];
        value += question->on_a[e] * a[j] + question->on_delta[e] * d[j];
    }
    return value;
}
