#include "passes/cases.h"

#include "passes/planes.h"
#include "passes/substitute.h"

/* ---- Objectives by the backward pass ---- */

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

static void substitute_objectives(rd_bounder *b, const rd_objective *objectives, int count,
                                  double *bounds) {
    int last = b->model->last;
    const rd_layer *layer = &b->layers[last];
    rd_rows rows;
    rd_begin_rows(b, &rows, RD_DELTA, count);
    void *on_a = rd_open_block(b, &rows, last, 0);
    void *on_d = b->model->stages[last].shared ? NULL : rd_open_block(b, &rows, last, 1);
    for (int r = 0; r < count; r++) {
        rd_objective_coefficients(b->model, objectives[r], b->coefficients.a, b->coefficients.d);
        double lost = 0;
        for (int p = 0; p < layer->count; p++) {
            size_t at = (size_t)p * (size_t)rows.rows + (size_t)r;
            int i = layer->live[p];
            lost += seed(b, on_a, at, b->coefficients.a[i], i, RD_A);
            lost += on_d ? seed(b, on_d, at, b->coefficients.d[i], i, RD_DELTA) : 0;
        }
        rows.bounds[r] = 2 * lost; /* doubled for its own rounding */
    }
    rd_substitute(b, &rows, last);
    for (int r = 0; r < count; r++)
        bounds[r] = rows.bounds[r];
}

static double coefficient(const rd_bounder *b, int k, int part, int p, size_t rows, int row) {
    const rd_layer *layer = &b->layers[k];
    return layer->filled[part] ? rd_load(b, layer->block[part], (size_t)p * rows + (size_t)row) : 0;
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
    b->haze = 2 * rd_offset_error(b) * reach;
    for (int k = 1; k <= b->model->last; k++) {
        const rd_stage *stage = &b->model->stages[k];
        double mass = 0, bias = 0;
        for (int p = 0; p < b->layers[k].count; p++) {
            int i = b->layers[k].live[p];
            const rd_neuron *n = &rd_neurons(b, k)[i];
            double on_z = fabs(coefficient(b, k, 0, p, rows, row));
            double on_delta = fabs(coefficient(b, k, 1, p, rows, row));
            mass += on_z * n->mass[RD_A] + on_delta * n->mass[RD_DELTA];
            bias +=
                on_z * fabs(stage->bias[RD_A][i]) + on_delta * fabs(rd_bias(stage, RD_DELTA, i));
        }
        b->haze += rd_product_error(b, k) * (mass + bias) + 2 * rd_offset_error(b) * bias +
                   b->layers[k].dust + (b->precise ? 0 : FLT_MIN);
    }
}

const rd_objective_bounder rd_by_substitution = {substitute_objectives, describe_row};

/* ---- Cases, by either pass ---- */

static void bound_objectives(rd_bounder *b, const rd_objective_bounder *pass,
                             const rd_objective *objectives, int count, double *bounds) {
    pass->bound(b, objectives, count, bounds);
    for (int r = 0; r < count; r++) {
        double bound = bounds[r] + rd_objective_constant(b, objectives[r]);
        bounds[r] = rd_above(bound, fabs(bound));
    }
}

static int block_size(int left) { return left < RD_BLOCK_ROWS ? left : RD_BLOCK_ROWS; }

/* List in `pending` one member for each distinct row of the open cases that have several. */
static int list_members(rd_bounder *b, const rd_node *node, const double *thresholds) {
    const rd_question *question = b->model->question;
    int count = 0;
    for (int row = 0; row < question->row_count; row++)
        b->row_bounds[row] = NAN;
    for (int c = 0; c < question->case_count; c++) {
        if (rd_case_size(question, c) == 1 || !rd_is_open(node->bounds[c], thresholds[c]))
            continue;
        for (int m = question->case_start[c]; m < question->case_start[c + 1]; m++) {
            if (isnan(b->row_bounds[question->member_row[m]]))
                b->pending[count++] = m;
            b->row_bounds[question->member_row[m]] = INFINITY;
        }
    }
    return count;
}

/* -log(sum(exp(-g))) rises with each soft row g, so their bounds give one for it. Leaving a row out
 * only raises it. The sum is at least 1, and the margin is far above the formula's rounding. */
static double soft_bound(const rd_bounder *b, int c) {
    const rd_question *question = b->model->question;
    int first = question->case_start[c], end = question->case_start[c + 1];
    double least = INFINITY, total = 0;
    for (int m = first; m < end; m++) {
        if (question->member_is_soft[m])
            rd_improve(&least, b->row_bounds[question->member_row[m]]);
    }
    for (int m = first; m < end && least < INFINITY; m++) {
        double bound = b->row_bounds[question->member_row[m]];
        total += question->member_is_soft[m] && isfinite(bound) ? exp(least - bound) : 0;
    }
    return least - log(total) + (fabs(least) + end - first) * 0x1p-40;
}

/* A case's value is at most each of its rows, and cases share rows, so those are tried first. */
static void bound_by_members(rd_bounder *b, const rd_objective_bounder *pass, rd_node *node,
                             const double *thresholds) {
    static const double one = 1;
    const rd_question *question = b->model->question;
    int total = list_members(b, node, thresholds);
    for (int first = 0; first < total && !rd_must_stop(b); first += RD_BLOCK_ROWS) {
        rd_objective objectives[RD_BLOCK_ROWS];
        double bounds[RD_BLOCK_ROWS];
        int count = block_size(total - first);
        for (int r = 0; r < count; r++)
            objectives[r] = (rd_objective){b->pending[first + r], 1, &one};
        bound_objectives(b, pass, objectives, count, bounds);
        for (int r = 0; r < count; r++)
            b->row_bounds[question->member_row[objectives[r].first]] = bounds[r];
    }
    for (int c = 0; c < question->case_count; c++) {
        for (int m = question->case_start[c]; m < question->case_start[c + 1]; m++)
            rd_improve(&node->bounds[c], b->row_bounds[question->member_row[m]]);
        rd_improve(&node->bounds[c], soft_bound(b, c));
    }
}

/* An open case outranks a closed one, and then the larger bound does. */
static bool is_worse(const rd_node *node, const double *thresholds, int c, int than) {
    if (than < 0)
        return true;
    bool open = rd_is_open(node->bounds[c], thresholds[c]);
    if (open != rd_is_open(node->bounds[than], thresholds[than]))
        return open;
    return node->bounds[c] > node->bounds[than];
}

void rd_bound_cases(rd_bounder *b, const rd_objective_bounder *pass, rd_node *node,
                    const double *thresholds) {
    const rd_question *question = b->model->question;
    if (b->model->largest_case > 1)
        bound_by_members(b, pass, node, thresholds);
    int total = 0;
    for (int c = 0; c < question->case_count; c++) {
        if (rd_is_open(node->bounds[c], thresholds[c]))
            b->pending[total++] = c;
    }
    b->worst = -1;
    for (int first = 0; first < total && !rd_must_stop(b); first += RD_BLOCK_ROWS) {
        rd_objective objectives[RD_BLOCK_ROWS];
        double bounds[RD_BLOCK_ROWS];
        const int *cases = b->pending + first;
        int count = block_size(total - first), worst_row = -1;
        for (int r = 0; r < count; r++)
            objectives[r] = rd_objective_of_case(question, cases[r]);
        bound_objectives(b, pass, objectives, count, bounds);
        for (int r = 0; r < count; r++) {
            rd_improve(&node->bounds[cases[r]], bounds[r]);
            if (is_worse(node, thresholds, cases[r], b->worst)) {
                b->worst = cases[r];
                worst_row = r;
            }
        }
        bool matters = node->depth == 0 || rd_is_open(node->bounds[b->worst], thresholds[b->worst]);
        if (worst_row >= 0 && matters)
            pass->describe(b, objectives, count, worst_row);
    }
}
