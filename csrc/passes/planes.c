/* Soundness of the backward pass.
 *
 * A row is an inequality: target <= constant + the sum of coefficient * output over some neurons.
 * One step takes a neuron's coefficient c, as it stands in memory, and a plane on c's side,
 * c * output <= c * (slope * sum + offset), then writes sum = W * sources + bias + noise.
 *
 * The kernels compute c * slope * W with errors. Each product c * slope * w passes through the
 * rounding of the slope and of w to the working precision, a few roundings in `relax`,
 * and at most 2 * sum_length additions. So the step is off by at most
 * |c| * |slope| * gamma * mass, with mass >= sum(|w| * |source|). That is |c| times a number that
 * does not depend on the row. Adding this number to the upper offset, and taking it from the lower
 * one, makes the computed step valid at no cost in the kernel. Noise and the bias go the same way.
 *
 * The constant collects c * offset: at most 4 * RD_RELAX_RUN products in the working precision,
 * then partial sums in float64. Its error is again |c| times a known number, `of_offsets` times
 * |offset|, and is paid the same way.
 *
 * Underflow. A slope or offset that underflows is off by one relative rounding of the smallest
 * normal number, which is therefore added to both. A computed coefficient or product that
 * underflows is off by an amount that does not depend on c; a stage's `underflow` sums these, each
 * times the magnitude that it multiplies. Overflow leaves an infinity or a NaN in the constant, for
 * good, and rd_improve takes no bound from those. */
#include "passes/planes.h"

typedef struct {
    double of_products, of_offsets;
    double smallest; /* normal number, or RD_TINY if that is larger */
} margins;

/* How far an offset must move outwards: by `error`, and by what its own use will cost. */
static inline double margin(const margins *m, double offset, double error) {
    return error + 2 * m->of_offsets * (fabs(offset) + error) + m->smallest;
}

static inline double pay(const margins *m, int end, double offset, double error) {
    return end == RD_UPPER ? offset + margin(m, offset, error) : offset - margin(m, offset, error);
}

/* One of a neuron's sums, as the planes see it. */
typedef struct {
    double bias, error; /* what rounding can cost, per unit of slope */
} sum_terms;

static inline void set_lines(const margins *m, double *fields, const rd_line lines[2],
                             sum_terms sum, double noise) {
    for (int end = RD_UPPER; end <= RD_LOWER; end++) {
        rd_line line = lines[end];
        fields[end] = line.slope;
        fields[2 + end] = pay(m, end, line.offset + line.slope * sum.bias,
                              (fabs(line.slope) + m->smallest) * (sum.error + noise));
    }
}

/* d ~ on_a * a + on_z * z + on_delta * delta + offset */
typedef struct {
    double on_a, on_z, on_delta, offset;
} d_plane;

static inline d_plane choose_d_plane(rd_kind kind, const rd_neuron *n, const rd_shape *shape,
                                     int end) {
    if (shape->from_delta[end])
        return (d_plane){0, shape->d_on_z[end], shape->d[end].slope, shape->d[end].offset};
    rd_line b = shape->b[end];
    if (rd_bends(kind, n->sum[RD_A]))
        return (d_plane){-1, b.slope, b.slope, b.offset};
    /* a is 0 or z. Putting that in here spares a cancellation in the kernel. */
    return (d_plane){0, b.slope - shape->a[RD_UPPER].slope, b.slope, b.offset};
}

static inline void set_d_plane(const margins *m, double *fields, int end, d_plane plane,
                               const sum_terms sums[3], const double noise[2]) {
    double offset =
        plane.offset + plane.on_z * sums[RD_A].bias + plane.on_delta * sums[RD_DELTA].bias;
    /* A's noise moves z one way and delta the other; B's moves delta. */
    double error = (fabs(plane.on_z) + m->smallest) * sums[RD_A].error +
                   (fabs(plane.on_delta) + m->smallest) * sums[RD_DELTA].error +
                   fabs(plane.on_z - plane.on_delta) * noise[RD_A] +
                   fabs(plane.on_delta) * noise[RD_B];
    fields[RD_D_ON_A + end] = plane.on_a;
    fields[RD_D_ON_Z + end] = plane.on_z;
    fields[RD_D_ON_DELTA + end] = plane.on_delta;
    fields[RD_D_OFFSET + end] = pay(m, end, offset, error);
}

/* Returns what a curve adds to `reach`. */
static inline double set_bent(const rd_bounder *b, const margins *m, int k, void *plane,
                              const rd_neuron *n, const sum_terms sums[3]) {
    rd_kind kind = b->model->stages[k].kind;
    double fields[RD_PLANE_SIZE];
    rd_shape shape;
    rd_shape_of(kind, n, b->model->compares, &shape);
    if (kind == RD_LINEAR) { /* only a flat maximum is both linear and bent */
        shape.d[RD_UPPER] = (rd_line){0, n->sum[RD_DELTA].hi};
        shape.d[RD_LOWER] = (rd_line){0, n->sum[RD_DELTA].lo};
    }
    set_lines(m, fields + RD_A_SLOPE, shape.a, sums[RD_A], n->noise[RD_A]);
    set_lines(m, fields + RD_B_SLOPE, shape.b, sums[RD_B], n->noise[RD_B]);
    for (int end = RD_UPPER; end <= RD_LOWER; end++)
        set_d_plane(m, fields, end, choose_d_plane(kind, n, &shape, end), sums, n->noise);
    for (int f = 0; f < RD_PLANE_SIZE; f++)
        rd_store(b, plane, (size_t)f, fields[f]);
    return rd_is_curve(kind) ? 4 * rd_height(n, &shape) : 0;
}

/* One offset of a neuron that passes its sum on. */
static inline void set_offset(const rd_bounder *b, const margins *m, void *plane, size_t field,
                              double centre, double error) {
    rd_store(b, plane, field, centre);
    rd_store(b, plane, field + 1, margin(m, centre, error));
}

static inline void set_straight(const rd_bounder *b, const margins *m, void *plane,
                                const rd_neuron *n, const sum_terms sums[3]) {
    set_offset(b, m, plane, RD_A_OFFSET, sums[RD_A].bias, sums[RD_A].error + n->noise[RD_A]);
    set_offset(b, m, plane, RD_B_OFFSET, sums[RD_B].bias, sums[RD_B].error + n->noise[RD_B]);
    set_offset(b, m, plane, RD_D_OFFSET, sums[RD_DELTA].bias,
               sums[RD_DELTA].error + n->noise[RD_A] + n->noise[RD_B]);
}

/* The last step of a row: an input is a neuron with no weights, whose offset is its whole range. */
static inline void set_input(const rd_bounder *b, const margins *m, void *plane, int i) {
    set_offset(b, m, plane, RD_A_OFFSET, rd_centre(b->box[i]), rd_radius(b->box[i]));
    set_offset(b, m, plane, RD_B_OFFSET, rd_centre(b->box[i]), rd_radius(b->box[i]));
}

/* At least |z| + |y| + |delta| + 1, and unless f is a curve, |a| + |b| + |d| + 1. */
static inline double reach(const rd_neuron *n) {
    return rd_magnitude(n->sum[RD_A]) + rd_magnitude(n->sum[RD_B]) +
           rd_magnitude(n->sum[RD_DELTA]) + 3;
}

double rd_write_planes(const rd_bounder *b, int k, const int *listed, int bent, int count,
                       void *planes) {
    const rd_stage *stage = &b->model->stages[k];
    const rd_neuron *neurons = rd_neurons(b, k);
    margins m = {rd_product_error(b, k), rd_offset_error(b), b->precise ? RD_TINY : FLT_MIN};
    double reaches = 0, masses = 0;

    for (int p = 0; p < count && !rd_stopped_at(b->model, p); p++) {
        int i = listed[p];
        void *plane = (char *)planes + (size_t)p * RD_PLANE_SIZE * b->kernels->size;
        const rd_neuron *n = &neurons[i];
        reaches += reach(n);
        if (k == 0) {
            set_input(b, &m, plane, i);
            continue;
        }
        sum_terms sums[3];
        for (int q = RD_A; q <= RD_DELTA; q++) {
            double bias = rd_bias(stage, q, i);
            sums[q] = (sum_terms){bias, m.of_products * (n->mass[q] + fabs(bias))};
            masses += n->mass[q];
        }
        if (p < bent)
            reaches += set_bent(b, &m, k, plane, n, sums);
        else
            set_straight(b, &m, plane, n, sums);
    }
    double products = 2.0 * b->model->layout[k].fan_out + 8;
    return (b->precise ? RD_TINY : 0x1p-148) * (products * reaches + 8 * masses);
}

void rd_set_planes(rd_bounder *b, int k) {
    rd_layer *layer = &b->layers[k];
    layer->underflow = rd_write_planes(b, k, layer->live, layer->bent, layer->count, layer->planes);
}
