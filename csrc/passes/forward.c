/* A quantity lies between two linear functions of t, where x = centre + radius * t and each t is in
 * [-1, 1]. They are kept as middle - radius and middle + radius, so that a linear map costs two
 * products and not four. The last used column is the constant.
 *
 * Soundness. Call the sum of the magnitudes of both functions' numbers the expression's size; it
 * bounds their values. A map's products err by at most gamma * |w| * size in total. Before an
 * expression is used, its radius is raised by gamma * size, and the map itself carries that to
 * |w| * gamma * size. Every other step is a few operations per number, paid for the same way. */
#include "passes/forward.h"

#include "passes/cases.h"
#include "passes/intervals.h"

typedef struct {
    double *middle, *radius;
} expression;

/* One of the two functions: scale times an expression's upper or lower one, plus a constant. */
typedef struct {
    int quantity, end;
    double scale, constant;
} recipe;

static int columns_of(const rd_bounder *b) {
    return (b->model->inputs + RD_SYMBOLIC_STEP) / RD_SYMBOLIC_STEP * RD_SYMBOLIC_STEP;
}

static expression expression_of(const rd_bounder *b, int k, int i, int quantity) {
    size_t columns = (size_t)columns_of(b);
    double *start =
        b->layers[k].symbolic + (size_t)(i * RD_SYMBOLIC_ARRAYS + 2 * quantity) * columns;
    return (expression){start, start + columns};
}

static double size_of(expression e, int n) {
    double size = 0;
    for (int c = 0; c <= n; c++)
        size += fabs(e.middle[c]) + fabs(e.radius[c]);
    return size;
}

/* The ranges of the upper and of the lower function over the box. */
static void concretise(expression e, int n, rd_range ends[2]) {
    double swing[2] = {0, 0};
    for (int c = 0; c < n; c++) {
        swing[RD_UPPER] += fabs(e.middle[c] + e.radius[c]);
        swing[RD_LOWER] += fabs(e.middle[c] - e.radius[c]);
    }
    for (int end = RD_UPPER; end <= RD_LOWER; end++) {
        double constant = end == RD_UPPER ? e.middle[n] + e.radius[n] : e.middle[n] - e.radius[n];
        double error = rd_gamma(n + 4, RD_ROUNDOFF64) * swing[end];
        ends[end] = rd_widen((rd_range){constant, constant}, swing[end] + error);
    }
}

/* The input's own expressions are never written out: each has one term and a constant. */
static void add_input_term(rd_bounder *b, int k, const rd_term *term, int i, int quantities) {
    int n = b->model->inputs;
    double gamma = rd_gamma(2.0 * b->model->layout[k].fan_in + 16, RD_ROUNDOFF64);
    rd_weights w = rd_weights_of(term, i, b->model->zeros);
    for (int q = RD_A; q < quantities; q++) {
        expression e = expression_of(b, k, i, q);
        double constant = 0, size = 0;
        for (int t = 0; t < term->fan_in; t++) {
            int j = w.taps ? w.taps[t] : t;
            if (j < 0)
                continue;
            double weight = q == RD_A ? w.a[t] : q == RD_B ? w.b[t] : w.b[t] - w.a[t];
            double centre = rd_centre(b->box[j]), radius = rd_radius(b->box[j]);
            e.middle[j] += weight * radius;
            constant += weight * centre;
            size += fabs(weight) * (fabs(centre) + radius);
        }
        e.middle[n] += constant;
        e.radius[n] += 2 * gamma * size;
    }
}

/* Neurons between looks at the stop flag: fewer than RD_BATCH, as each product spans the inputs. */
static int batch_size(const rd_bounder *b, const rd_term *term) {
    enum { MOST_NEURONS = 64, MOST_PRODUCTS = 1 << 26 };
    return rd_at_most(1 + MOST_PRODUCTS / columns_of(b) / (term->fan_in + 1), MOST_NEURONS);
}

static void add_terms(rd_bounder *b, int k, int quantities) {
    const rd_model *model = b->model;
    const rd_stage *stage = &model->stages[k];
    const rd_layer *layer = &b->layers[k];
    for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
        const rd_layer *source = &b->layers[term->source];
        int batch = batch_size(b, term);
        for (int first = 0; first < layer->count && !rd_must_stop(b); first += batch) {
            rd_slice slice =
                rd_slice_of(model, term, layer->live + first, layer->count - first, batch);
            for (int p = 0; p < slice.count && term->source == 0; p++)
                add_input_term(b, k, term, slice.neurons[p], quantities);
            if (term->source > 0) {
                model->kernels->propagate(slice, source->symbolic, source->live, source->count,
                                          columns_of(b), stage->shared, layer->symbolic);
            }
        }
    }
}

/* Add the bias and the noise to a sum, learn its range, and give its two functions' ranges. */
static void finish_sum(rd_bounder *b, int k, int i, int quantity, rd_range ends[2]) {
    int n = b->model->inputs;
    expression e = expression_of(b, k, i, quantity);
    const double *noise = rd_neurons(b, k)[i].noise;
    double bias = rd_bias(&b->model->stages[k], quantity, i);
    e.middle[n] += bias;
    e.radius[n] = rd_above(e.radius[n], fabs(bias) + fabs(e.middle[n]) + fabs(e.radius[n]));
    concretise(e, n, ends);
    rd_learn(b, k, i, quantity, (rd_range){ends[RD_LOWER].lo, ends[RD_UPPER].hi});

    double spread = quantity == RD_DELTA ? noise[RD_A] + noise[RD_B] : noise[quantity];
    if (spread > 0) {
        e.radius[n] = rd_above(e.radius[n] + spread, fabs(e.radius[n]) + spread);
        concretise(e, n, ends);
    }
}

static recipe constant(double value) { return (recipe){RD_A, RD_UPPER, 0, value}; }
static recipe same(int quantity, int end) { return (recipe){quantity, end, 1, 0}; }
static double end_of(rd_range r, int end) { return end == RD_UPPER ? r.hi : r.lo; }

/* A line in a quantity. One that falls is highest where the quantity is lowest. */
static recipe along(rd_line line, int quantity, int end) {
    return (recipe){quantity, line.slope < 0 ? !end : end, line.slope, line.offset};
}

/* ReluVal's rule: at an unstable ReLU the lower function is 0, and the upper one stays only if it
 * is nowhere negative. A curve takes its two lines. */
static recipe relax_output(rd_kind kind, const rd_neuron *n, rd_range ends[3][2], int side,
                           int end) {
    rd_range sum = n->sum[side];
    if (kind == RD_RELU && sum.hi <= 0)
        return constant(0);
    if (!rd_bends(kind, sum))
        return same(side, end);
    if (kind != RD_RELU) {
        rd_line lines[2];
        rd_lines(kind, sum, lines);
        return along(lines[end], side, end);
    }
    if (end == RD_LOWER)
        return constant(0);
    return ends[side][RD_UPPER].lo >= 0 ? same(side, end) : constant(sum.hi);
}

/* ReluDiff's nine cases, by whether each neuron is off, on or unstable. */
static recipe relax_difference(rd_kind kind, const rd_neuron *n, rd_range ends[3][2], int end) {
    rd_range z = n->sum[RD_A], y = n->sum[RD_B], outputs[3];
    if (rd_is_identity(kind, n))
        return same(RD_DELTA, end);
    if (kind != RD_RELU) {
        rd_line lines[2];
        rd_lines_in_delta(rd_mean_slopes(kind, n), n->sum[RD_DELTA], lines);
        if (isfinite(lines[end].slope))
            return along(lines[end], RD_DELTA, end);
        rd_outputs(kind, n, outputs);
        return constant(end_of(outputs[RD_DELTA], end));
    }
    if (z.hi <= 0) /* d = b */
        return relax_output(kind, n, ends, RD_B, end);
    if (y.hi <= 0) { /* d = -a */
        recipe a = relax_output(kind, n, ends, RD_A, !end);
        return (recipe){a.quantity, a.end, -a.scale, -a.constant};
    }
    /* With A on, d = max(delta, -z); with B on, d = min(delta, y); and always d lies between 0 and
     * delta. So delta's function stays on those sides, and wherever it keeps its sign. */
    bool stays = end == RD_UPPER ? y.lo >= 0 || ends[RD_DELTA][end].lo >= 0
                                 : z.lo >= 0 || ends[RD_DELTA][end].hi <= 0;
    if (stays)
        return same(RD_DELTA, end);
    rd_outputs(kind, n, outputs);
    return constant(end_of(outputs[RD_DELTA], end));
}

/* Replace a neuron's sums by its outputs, in place, and prepay their next products. */
static void apply_recipes(rd_bounder *b, int k, int i, recipe recipes[3][2], double gamma) {
    int n = b->model->inputs;
    expression e[3];
    for (int q = RD_A; q <= RD_DELTA; q++)
        e[q] = expression_of(b, k, i, q);
    for (int c = 0; c <= n; c++) {
        double sums[3][2];
        for (int q = RD_A; q <= RD_DELTA; q++) {
            sums[q][RD_UPPER] = e[q].middle[c] + e[q].radius[c];
            sums[q][RD_LOWER] = e[q].middle[c] - e[q].radius[c];
        }
        for (int q = RD_A; q <= RD_DELTA; q++) {
            recipe up = recipes[q][RD_UPPER], low = recipes[q][RD_LOWER];
            double upper = up.scale * sums[up.quantity][up.end];
            double lower = low.scale * sums[low.quantity][low.end];
            e[q].middle[c] = 0.5 * (upper + lower);
            e[q].radius[c] = 0.5 * (upper - lower);
        }
    }
    for (int q = RD_A; q <= RD_DELTA; q++) {
        double upper = recipes[q][RD_UPPER].constant, lower = recipes[q][RD_LOWER].constant;
        double size = size_of(e[q], n) + fabs(upper) + fabs(lower);
        e[q].middle[n] += 0.5 * (upper + lower);
        e[q].radius[n] += 0.5 * (upper - lower) + (2 * gamma * size + RD_TINY);
    }
}

static void activate(rd_bounder *b, int k, int i, double gamma) {
    const rd_stage *stage = &b->model->stages[k];
    rd_neuron *n = &rd_neurons(b, k)[i];
    rd_range ends[3][2];
    recipe recipes[3][2];
    for (int q = RD_A; q <= (stage->shared ? RD_A : RD_DELTA); q++)
        finish_sum(b, k, i, q, ends[q]);
    if (b->model->options.method == RD_COMBINED)
        rd_reconcile(n);
    for (int end = RD_UPPER; end <= RD_LOWER; end++) {
        recipes[RD_A][end] = relax_output(stage->kind, n, ends, RD_A, end);
        recipes[RD_B][end] =
            stage->shared ? recipes[RD_A][end] : relax_output(stage->kind, n, ends, RD_B, end);
        recipes[RD_DELTA][end] =
            stage->shared ? constant(0) : relax_difference(stage->kind, n, ends, end);
    }
    apply_recipes(b, k, i, recipes, gamma);
}

/* Work out one stage's expressions from the earlier stages', and narrow its ranges by them. */
static void advance(rd_bounder *b, int k) {
    const rd_model *model = b->model;
    const rd_stage *stage = &model->stages[k];
    rd_layer *layer = &b->layers[k];
    size_t numbers = (size_t)stage->width * RD_SYMBOLIC_ARRAYS * (size_t)columns_of(b);
    if (!layer->symbolic && !(layer->symbolic = RD_TAKE(&b->arena, numbers, double)))
        return;
    rd_clear(model, layer->symbolic, numbers * sizeof(double));
    rd_update_live(b, k);
    if (rd_has_noise(stage))
        rd_intervals(b, k, layer->live, layer->count);
    add_terms(b, k, stage->shared ? 1 : 3);

    /* The longest sum that an expression can enter, in a later stage or in an objective. */
    int longest = model->stages[model->last].width;
    for (int later = k + 1; later <= model->last; later++)
        longest = model->layout[later].fan_in > longest ? model->layout[later].fan_in : longest;
    double gamma = rd_gamma(2.0 * longest + model->inputs + 32, RD_ROUNDOFF64);
    for (int p = 0; p < layer->count && !rd_must_stop(b); p++)
        activate(b, k, layer->live[p], gamma);
}

/* ---- Objectives ---- */

/* The objective's upper function, in `function`, with its constant returned. */
static double upper_function(rd_bounder *b, rd_objective objective) {
    int n = b->model->inputs, last = b->model->last;
    double *function = b->function;
    rd_output_list *outputs = &b->outputs;
    rd_list_outputs(b, &objective, 1, outputs);
    rd_objective_coefficients(b->model, objective, outputs->neurons, outputs->count, b->on_a,
                              b->on_d);
    memset(function, 0, (size_t)(n + 1) * sizeof *function);
    for (int p = 0; p < outputs->count; p++) {
        int i = outputs->neurons[p];
        for (int q = RD_A; q <= RD_DELTA; q += RD_DELTA) {
            double w = q == RD_A ? b->on_a[i] : b->on_d[i];
            expression e = expression_of(b, last, i, q);
            for (int c = 0; c <= n && w != 0; c++)
                function[c] += w * e.middle[c] + fabs(w) * e.radius[c];
        }
    }
    return function[n];
}

/* rd_polytope_bound for `function`. What the halfspaces take off is the least that the way from the
 * corner into them costs, which grows with each slope's size, so the slopes are rounded towards 0.
 */
static double bound_on_polytope(rd_bounder *b, double bound, double *corner) {
    rd_polytope *p = b->polytope;
    for (const int *i = p->inputs; i != p->inputs + p->input_count; i++)
        p->slopes[*i] = nextafter(b->function[*i] / rd_radius(b->box[*i]), 0);
    return rd_polytope_bound(p, bound, p->slopes, corner);
}

static void bound_by_expressions(rd_bounder *b, const rd_objective *objectives, int count,
                                 double *bounds) {
    for (int r = 0; r < count; r++) {
        bounds[r] = upper_function(b, objectives[r]) + RD_TINY;
        for (int c = 0; c < b->model->inputs; c++)
            bounds[r] += fabs(b->function[c]);
        if (b->is_cut)
            bounds[r] = bound_on_polytope(b, bounds[r], NULL);
    }
}

static void describe_expression(rd_bounder *b, const rd_objective *objectives, int count,
                                int which) {
    (void)count;
    upper_function(b, objectives[which]);
    for (int i = 0; i < b->model->inputs; i++)
        b->corner[i] = b->function[i] > 0 ? b->box[i].hi : b->box[i].lo;
    if (b->is_cut)
        bound_on_polytope(b, INFINITY, b->corner);
    b->bound_rounding = 0;
}

bool rd_forward_pass(rd_bounder *b) {
    static const rd_objective_bounder by_expressions = {bound_by_expressions, describe_expression};
    rd_update_live(b, 0);
    for (int k = 1; k <= b->model->last; k++) {
        advance(b, k);
        if (!rd_accept_stage(b, k))
            return false;
    }
    rd_bound_cases(b, &by_expressions);
    return true;
}
