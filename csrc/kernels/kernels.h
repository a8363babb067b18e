/* The inner loops, in one table per instruction set.
 *
 * Kernels only multiply and add, in an order of their choosing. Their callers bound the rounding.
 */
#ifndef RD_KERNELS_H
#define RD_KERNELS_H

#include "kernels/bundles.h"
#include "reludiff.h"

/* ---- Blocks of rows, in float32 or float64 ----
 *
 * A block holds up to RD_BLOCK_ROWS linear functions of one stage's neurons, neuron by neuron: the
 * coefficient of neuron p in row r is at [p * rows + r]. `rows` is a multiple of `lanes`, so a
 * vector runs across rows and every weight is a scalar. */
enum { RD_BLOCK_ROWS = 64 };

/* `multiply` reads and writes columns in fours, so its operands, and the lists of columns to
 * pack, are padded to that. Nothing reads the padding's results. */
enum { RD_COLUMN_STEP = 4 };

/* `relax` and `relax_pair` move their running sums to float64 after this many neurons. */
enum { RD_RELAX_RUN = 32 };

/* A neuron's relaxation, as RD_PLANE_SIZE reals. Each field is a pair: the value that bounds from
 * above, for positive coefficients, then the one that bounds from below. With z and y the neuron's
 * sums in A and B, less their biases:
 *
 *     a ~ A_SLOPE * z + A_OFFSET
 *     b ~ B_SLOPE * y + B_OFFSET
 *     b - a ~ D_ON_A * a + D_ON_Z * z + D_ON_DELTA * (y - z) + D_OFFSET
 *
 * Only the first `bent` neurons of a block are like that. The others pass their sums on unchanged,
 * and have the three offsets alone, each as a centre and a radius. */
enum {
    RD_A_SLOPE = 0,
    RD_A_OFFSET = 2,
    RD_B_SLOPE = 4,
    RD_B_OFFSET = 6,
    RD_D_ON_A = 8,
    RD_D_ON_Z = 10,
    RD_D_ON_DELTA = 12,
    RD_D_OFFSET = 14,
    RD_PLANE_SIZE = 16
};

typedef struct {
    int lanes;
    size_t size; /* of one real */

    /* Gather the listed columns of W_A, or of W_B and W_B - W_A as well. */
    void (*pack)(void *out, const double *a, const int *columns, int count);
    void (*pack_pair)(void *const out[3], const double *a, const double *b, const int *columns,
                      int count);

    /* out[q] (+)= the sum over p < count of in[p] * weights[neurons[p] * stride + q]. */
    void (*multiply)(void *out, int columns, bool add, const void *in, int rows,
                     const void *weights, size_t stride, const int *neurons, int count);

    /* The same where in[p] is 0 but for the `sides` rows from sides * p on; 1 or 2 of them. */
    void (*multiply_seeds)(void *out, int columns, bool add, const void *in, int rows,
                           const void *weights, size_t stride, const int *neurons, int count,
                           int sides);

    /* out[place[taps[k]]] += in * (weights[k] - less[k]) for each k, where the tap and its place
     * are not negative. `in` is one neuron of a block. */
    void (*scatter)(void *out, const int *place, const void *in, int rows, const double *weights,
                    const double *less, const int32_t *taps, int count);

    /* Turn coefficients of a (or b) into those of z (or y), and add the offsets to `constants`. */
    void (*relax)(void *block, int rows, const void *planes, int side, int bent, int count,
                  double *constants);

    /* The same, from coefficients of (a, b - a) to those of (z, y - z). */
    void (*relax_pair)(void *on_a, void *on_d, int rows, const void *planes, int bent, int count,
                       double *constants);

    /* scores[p] += the sum over r of weights[r] * |block[p][r]|. */
    void (*score)(double *scores, const void *block, int rows, const void *weights, int count);
} rd_block_kernels;

/* ---- Single vectors and symbolic intervals, in float64, on the weights as they were given ---- */

/* One neuron's weights in a term: weight k reads source neuron taps[k], or k if `taps` is null. */
typedef struct {
    const double *a, *b;
    const int32_t *taps;
} rd_weights;

static inline const int32_t *rd_taps_of(const rd_term *term, int neuron) {
    return term->taps ? term->taps + (size_t)term->fan_in * (size_t)term->taps_of[neuron] : NULL;
}

/* `zeros` stands in for a zero map. */
static inline rd_weights rd_weights_of(const rd_term *term, int neuron, const double *zeros) {
    size_t size = (size_t)term->fan_in;
    size_t start = size * (size_t)(term->taps ? term->kernel_of[neuron] : neuron);
    return (rd_weights){term->weights[RD_A] ? term->weights[RD_A] + start : zeros,
                        term->weights[RD_B] ? term->weights[RD_B] + start : zeros,
                        rd_taps_of(term, neuron)};
}

/* Some neurons of a stage, seen through one of its terms. */
typedef struct {
    const rd_term *term;
    const int *neurons;
    int count;
    const double *zeros;
} rd_slice;

/* What `weigh` reads for each source neuron and adds up for each neuron, for RD_A, RD_B and
 * RD_DELTA in turn: field f of quantity q is array 3 * q + f. A source's RD_MASS is its magnitude.
 */
enum { RD_CENTRE, RD_RADIUS, RD_MASS, RD_WEIGH_ARRAYS = 9 };

/* A symbolic interval is two linear functions, its middle and its radius, each of `columns`
 * numbers. A neuron has one for each of RD_A, RD_B and RD_DELTA. */
enum { RD_SYMBOLIC_STEP = 8, RD_SYMBOLIC_ARRAYS = 6 };

typedef struct {
    const char *name;
    rd_block_kernels block[2]; /* float32, float64 */
    rd_bundle_kernels bundles;

    /* z += W_A a, and delta += W_B d + (W_B - W_A) a unless `d` is null. */
    void (*apply)(rd_slice, const double *a, const double *d, double *z, double *delta);

    /* The transpose of `apply`. */
    void (*apply_transposed)(rd_slice, const double *on_z, const double *on_delta, double *on_a,
                             double *on_d);

    /* One network's transposed map of an interval vector, as centres and radii. */
    void (*spread)(rd_slice, int side, const double *centre, const double *radius,
                   double *source_centre, double *source_radius);

    /* Interval arithmetic: centres go through the weights, radii and masses through their
     * magnitudes. Array n of `source` starts at n * stride; `sums` has nine per listed neuron. */
    void (*weigh)(rd_slice, const double *source, size_t stride, double *sums);

    /* The same for symbolic intervals. A dense term reads only the `live` source neurons. With
     * `only_a`, RD_B and RD_DELTA are left alone. */
    void (*propagate)(rd_slice, const double *source, const int *live, int live_count, int columns,
                      bool only_a, double *sums);
} rd_kernels;

/* Null past the last one that this processor can run. */
const rd_kernels *rd_kernels_of(int kernel);

#endif
