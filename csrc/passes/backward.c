#include "passes/backward.h"

#include "passes/cases.h"
#include "passes/planes.h"
#include "passes/substitute.h"

/* Store a row's first coefficient of a or of d, and return what rounding it can cost. The planes
 * cannot pay for that, since the two may cancel when a bent neuron merges them. */
static double seed(const rd_bounder *b, void *block, size_t at, double coefficient, int i,
                   int quantity) {
    rd_store(b, block, at, coefficient);
    double lost = fabs(coefficient - rd_load(b, block, at));
    if (lost == 0)
        return 0;
    rd_range out[3];
    rd_outputs(b->model->stages[b->model->last].kind, &rd_neurons(b, b->model->last)[i], out);
    return lost * rd_magnitude(out[quantity]);
}

/* Fill the last stage's blocks with the objectives' coefficients of the listed outputs. */
static void seed_rows(rd_bounder *b, rd_rows *rows, const rd_objective *objectives, int count) {
    const rd_output_list *outputs = &b->outputs;
    rd_layer *layer = &b->layers[b->model->last];
    layer->filled[0] = true;
    layer->filled[1] = !b->model->stages[b->model->last].shared;
    for (int part = 0; part < 2 && layer->filled[part]; part++)
        memset(layer->block[part], 0,
               (size_t)outputs->count * (size_t)rows->rows * b->kernels->size);
    for (int r = 0; r < count; r++) {
        rd_objective_coefficients(b->model, objectives[r], outputs->neurons, outputs->count,
                                  b->on_a, b->on_d);
        double lost = 0;
        for (int p = 0; p < outputs->count; p++) {
            size_t at = (size_t)p * (size_t)rows->rows + (size_t)r;
            int i = outputs->neurons[p];
            lost += seed(b, layer->block[0], at, b->on_a[i], i, RD_A);
            lost += layer->filled[1] ? seed(b, layer->block[1], at, b->on_d[i], i, RD_DELTA) : 0;
        }
        rows->bounds[r] = 2 * lost; /* doubled for its own rounding */
    }
}

/* The outputs that are not listed have coefficients of exactly 0, so leaving them out is exact. */
static void substitute_objectives(rd_bounder *b, const rd_objective *objectives, int count,
                                  double *bounds) {
    int last = b->model->last;
    const rd_output_list *outputs = &b->outputs;
    size_t plane_bytes = RD_PLANE_SIZE * b->kernels->size;
    rd_list_outputs(b, objectives, count, &b->outputs);
    for (int p = 0; p < outputs->count; p++) {
        memcpy((char *)b->output_planes + (size_t)p * plane_bytes,
               (const char *)b->layers[last].planes + (size_t)outputs->places[p] * plane_bytes,
               plane_bytes);
    }
    rd_rows rows;
    rd_begin_rows(b, &rows, RD_DELTA, count);
    seed_rows(b, &rows, objectives, count);
    rd_step_back(b, &rows, last,
                 (rd_relaxed){outputs->neurons, outputs->count, outputs->bent, b->output_planes});
    rd_substitute(b, &rows, last - 1);
    memcpy(bounds, rows.bounds, (size_t)count * sizeof *bounds);
}

static double coefficient(const rd_bounder *b, int k, int part, int p, size_t rows, int row) {
    const rd_layer *layer = &b->layers[k];
    return layer->filled[part] ? rd_load(b, layer->block[part], (size_t)p * rows + (size_t)row) : 0;
}

/* About what a row that has been substituted paid for rounding in stage k. */
static double rounding_in_stage(const rd_bounder *b, int k, size_t rows, int row) {
    const rd_stage *stage = &b->model->stages[k];
    const int *neurons = k == b->model->last ? b->outputs.neurons : b->layers[k].live;
    int count = k == b->model->last ? b->outputs.count : b->layers[k].count;
    double mass = 0, bias = 0;
    for (int p = 0; p < count && !rd_stopped_at(b->model, p); p++) {
        int i = neurons[p];
        const rd_neuron *n = &rd_neurons(b, k)[i];
        double on_z = fabs(coefficient(b, k, 0, p, rows, row));
        double on_delta = fabs(coefficient(b, k, 1, p, rows, row));
        mass += on_z * n->mass[RD_A] + on_delta * n->mass[RD_DELTA];
        bias += on_z * fabs(stage->bias[RD_A][i]) + on_delta * fabs(rd_bias(stage, RD_DELTA, i));
    }
    return rd_product_error(b, k) * (mass + bias) + 2 * rd_offset_error(b) * bias +
           b->layers[k].underflow + (b->precise ? 0 : FLT_MIN);
}

static void describe_row(rd_bounder *b, const rd_objective *objectives, int count, int row) {
    (void)objectives;
    size_t rows = (size_t)rd_whole_lanes(b, count);
    double reach = 0;
    for (int i = 0; i < b->model->inputs; i++) {
        double on_input = coefficient(b, 0, 0, i, rows, row);
        b->corner[i] = on_input > 0 ? b->box[i].hi : b->box[i].lo;
        reach += fabs(on_input) * rd_magnitude(b->box[i]);
    }
    if (b->is_cut)
        rd_bound_on_polytope(b, (int)rows, row, INFINITY, b->corner);
    b->bound_rounding = 2 * rd_offset_error(b) * reach;
    for (int k = 1; k <= b->model->last; k++)
        b->bound_rounding += rounding_in_stage(b, k, rows, row);
}

bool rd_backward_pass(rd_bounder *b, rd_effort effort, bool precise) {
    static const rd_objective_bounder by_substitution = {substitute_objectives, describe_row};
    rd_bounder_set_precision(b, precise);
    memset(b->scores, 0, (size_t)b->model->inputs * sizeof(double));
    b->range_rounding = 0;
    rd_update_live(b, 0);
    rd_set_planes(b, 0);
    for (int k = 1; k <= b->model->last; k++) {
        rd_tighten(b, k, effort);
        if (!rd_accept_stage(b, k))
            return false;
        rd_set_planes(b, k);
    }
    rd_bound_cases(b, &by_substitution);
    return true;
}
