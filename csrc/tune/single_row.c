/* At a neuron the row holds p * a + q * d. With a share s of d taken from delta alone, that is
 *
 *     (p - (1 - s) q) * f(z) + (1 - s) q * f(y) + s q * d,
 *
 * and each of the three pieces takes the line on the side of its coefficient. A split that fixes
 * the sign of z or y adds multiplier * sign * sum, which is not negative on the box.
 *
 * Soundness. Every product that the pass forms at a neuron, and in the step through its weights,
 * has a magnitude of at most that neuron's `size` below, and passes through fewer roundings than
 * `operations`. So gamma(operations) times the total size covers them all. A product that
 * underflows is off by less than RD_TINY times the magnitude that it goes on to multiply. */
#include "tune/single_row.h"

typedef struct {
    double constant, size, reach;
} totals;

rd_row rd_row_new(const rd_bounder *b, rd_arena *arena) {
    const rd_model *model = b->model;
    return (rd_row){.bounder = b,
                    .outputs = rd_output_list_new(model, arena),
                    .shapes = RD_ZEROS(arena, model->neurons, rd_shape),
                    .pieces = RD_ZEROS(arena, model->neurons, rd_piece),
                    .coefficients = rd_vectors_new(model, arena),
                    .corner = RD_ZEROS(arena, model->inputs, double),
                    .values = rd_vectors_new(model, arena)};
}

static rd_line pick_line(rd_kind kind, rd_range sum, const rd_line lines[2], double coefficient,
                         double slope) {
    if (coefficient > 0)
        return lines[RD_UPPER];
    return kind == RD_RELU && rd_straddles(sum) ? (rd_line){slope, 0} : lines[RD_LOWER];
}

static rd_piece relax(rd_kind kind, const rd_neuron *n, const rd_shape *shape,
                      const rd_tuning *tuning, double on_a, double on_d) {
    if (rd_is_identity(kind, n))
        return (rd_piece){on_a, 0, on_d, {1, 0}, {1, 0}, {1, 0}, RD_UPPER, 0};
    rd_piece piece = {.end = on_d > 0 ? RD_UPPER : RD_LOWER};
    piece.on_d = tuning->from_delta[piece.end] * on_d;
    piece.on_b = on_d - piece.on_d;
    piece.on_a = on_a - piece.on_b;
    piece.a = pick_line(kind, n->sum[RD_A], shape->a, piece.on_a, tuning->slope[RD_A]);
    piece.b = pick_line(kind, n->sum[RD_B], shape->b, piece.on_b, tuning->slope[RD_B]);
    piece.d = shape->d[piece.end];
    piece.d_on_z = shape->d_on_z[piece.end];
    return piece;
}

static void step_through_neuron(rd_row *r, int k, rd_kind kind, int i, totals *t) {
    const rd_bounder *b = r->bounder;
    const rd_stage *stage = &b->model->stages[k];
    int index = b->model->layout[k].first + i;
    const rd_neuron *n = &b->neurons[index];
    const rd_tuning *tuning = &r->tuning[index];
    rd_vectors *row = &r->coefficients;
    rd_piece p =
        relax(kind, n, &r->shapes[index], tuning, row->a[index], stage->shared ? 0 : row->d[index]);
    r->pieces[index] = p;
    r->values.only_a &= (p.on_b == 0) & (p.on_d == 0) & !b->phase[RD_B][index];

    double push_z = b->phase[RD_A][index] * (double)tuning->multiplier[RD_A];
    double push_y = b->phase[RD_B][index] * (double)tuning->multiplier[RD_B];
    double on_y = p.on_b * p.b.slope + push_y;
    double on_z = row->z[index] = p.on_a * p.a.slope + p.on_d * p.d_on_z + push_z + on_y;
    double on_delta = row->delta[index] = stage->shared ? 0 : p.on_d * p.d.slope + on_y;

    double bias = rd_bias(stage, RD_A, i), bias_change = rd_bias(stage, RD_DELTA, i);
    double noise = fabs(on_z - on_delta) * n->noise[RD_A] + fabs(on_delta) * n->noise[RD_B];
    t->constant += p.on_a * p.a.offset + p.on_b * p.b.offset + p.on_d * p.d.offset + on_z * bias +
                   on_delta * bias_change + noise;

    /* The magnitudes that coefficients of z and of delta can multiply. */
    double both_noises = n->noise[RD_A] + n->noise[RD_B];
    double of_delta = n->mass[RD_DELTA] + fabs(bias_change) + both_noises +
                      rd_magnitude(n->sum[RD_DELTA]) + fabs(p.d.offset);
    double of_z = n->mass[RD_A] + fabs(bias) + both_noises + rd_magnitude(n->sum[RD_A]) +
                  fabs(p.a.offset) + fabs(p.b.offset);
    t->size += (fabs(p.on_a) + fabs(p.on_b) + fabs(push_z) + fabs(push_y)) * of_z +
               (fabs(p.on_d) + fabs(p.on_b) + fabs(push_y)) * of_delta;
    t->reach += of_z + of_delta + 1;
    if (rd_is_curve(kind)) { /* whose slopes may exceed 1, and whose outputs its sums */
        double height = rd_height(n, &r->shapes[index]);
        t->size += (fabs(p.on_a) + fabs(p.on_b)) * 2 * height +
                   (fabs(p.on_a * p.a.slope) + fabs(p.on_d * p.d_on_z) + fabs(on_y)) * of_z +
                   (fabs(p.on_d * p.d.slope) + fabs(on_y)) * of_delta;
        t->reach += 2 * height;
    }
}

static void step_through_input(rd_row *r, totals *t) {
    const rd_bounder *b = r->bounder;
    for (int i = 0; i < b->model->inputs; i++) {
        double coefficient = r->coefficients.a[i];
        r->corner[i] = coefficient > 0 ? b->box[i].hi : b->box[i].lo;
        t->constant += coefficient * r->corner[i];
        t->size += fabs(coefficient * r->corner[i]);
        t->reach += rd_magnitude(b->box[i]) + 1;
    }
}

/* Finish a row from its coefficients at the top stage, whose activation is taken to be `kind`. */
static double substitute(rd_row *r, rd_kind kind, double constant) {
    const rd_bounder *b = r->bounder;
    const rd_model *model = b->model;
    rd_vectors *row = &r->coefficients;
    double operations = 8.0 * model->neurons + 32;
    totals t = {constant, fabs(constant), 1};
    rd_clear(model, row->a, (size_t)model->layout[r->top].first * sizeof(double));
    rd_clear(model, row->d, (size_t)model->layout[r->top].first * sizeof(double));
    for (int k = r->top, count; k > 0; kind = model->stages[--k].kind) {
        const int *neurons = rd_row_neurons(r, k, &count);
        for (int p = 0; p < count && !rd_stopped_at(model, p); p++)
            step_through_neuron(r, k, kind, neurons[p], &t);
        rd_apply_stage_transposed(model, row, k, neurons, count);
        operations += 2.0 * model->layout[k].sum_length;
    }
    step_through_input(r, &t);
    if (rd_stopped(model))
        return NAN;
    double bound =
        t.constant + (2 * rd_gamma(operations, RD_ROUNDOFF64) * t.size + RD_TINY * t.reach);
    return b->is_cut ? rd_polytope_bound(b->polytope, bound, row->a, r->corner) : bound;
}

double rd_single_row(rd_row *r, rd_objective objective) {
    const rd_model *model = r->bounder->model;
    int first = model->layout[model->last].first;
    rd_objective_coefficients(model, objective, r->outputs.neurons, r->outputs.count,
                              r->coefficients.a + first, r->coefficients.d + first);
    r->values.only_a = objective.count == 1; /* a member with no weight is still evaluated */
    return substitute(r, model->stages[model->last].kind,
                      rd_objective_constant(r->bounder, objective));
}

/* A sum is the output of a neuron with no activation, and y = z + delta. */
double rd_single_sum(rd_row *r, rd_signed_sum sum) {
    int index = r->bounder->model->layout[sum.stage].first + sum.neuron;
    r->coefficients.a[index] = sum.sign;
    r->coefficients.d[index] = sum.side == RD_B ? sum.sign : 0;
    r->values.only_a = true;
    return substitute(r, RD_LINEAR, 0);
}

static void run_neuron(rd_row *r, const rd_stage *stage, int index) {
    rd_vectors *v = &r->values;
    const rd_piece *piece = &r->pieces[index];
    double z = v->z[index], delta = v->delta[index];
    if (rd_is_identity(stage->kind, &r->bounder->neurons[index])) {
        v->a[index] = z;
        v->d[index] = delta;
        return;
    }
    double share = r->tuning[index].from_delta[piece->end];
    v->a[index] = rd_line_at(piece->a, z);
    v->d[index] = stage->shared ? 0
                                : share * rd_piece_d(piece, z, delta) +
                                      (1 - share) * (rd_line_at(piece->b, z + delta) - v->a[index]);
}

/* Dead neurons are not run, so those that anything reads must be set to 0. */
static void clear_values(rd_row *r, rd_objective objective) {
    const rd_model *model = r->bounder->model;
    const rd_question *question = model->question;
    int top = model->layout[model->last].first;
    rd_clear(model, r->values.a, (size_t)top * sizeof(double));
    rd_clear(model, r->values.d, (size_t)top * sizeof(double));
    for (int m = objective.first; m < objective.first + objective.count; m++) {
        int row = question->member_row[m];
        for (int e = question->row_start[row]; e < question->row_start[row + 1]; e++)
            r->values.a[top + question->output[e]] = r->values.d[top + question->output[e]] = 0;
    }
}

void rd_run_relaxed(rd_row *r, rd_objective objective, const double *point) {
    const rd_model *model = r->bounder->model;
    clear_values(r, objective);
    memcpy(r->values.a, point, (size_t)model->inputs * sizeof(double));
    for (int k = 1, count; k <= r->top; k++) {
        const int *neurons = rd_row_neurons(r, k, &count);
        rd_apply_stage(model, &r->values, k, neurons, count);
        for (int p = 0; p < count && !rd_stopped_at(model, p); p++)
            run_neuron(r, &model->stages[k], model->layout[k].first + neurons[p]);
    }
}
