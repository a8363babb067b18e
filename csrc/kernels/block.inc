/* The kernels on blocks of rows, written once for `real` = float and once for double. */

typedef real TYPED(vector) __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
typedef integer TYPED(mask) __attribute__((vector_size(VECTOR_BYTES)));

#define vector TYPED(vector)
#define mask TYPED(mask)
#define LANES ((int)(VECTOR_BYTES / sizeof(real)))

/* A NaN gives 0 here, and so lives on in x - positive(x). */
INLINE vector TYPED(positive)(vector x) { return (vector)((mask)x & (mask)(x > 0)); }

INLINE vector TYPED(absolute)(vector x) { return (vector)((mask)x & ~(mask)(-(vector){0})); }

INLINE real TYPED(total)(vector x) {
    typedef real narrow __attribute__((vector_size(16)));
    narrow parts[VECTOR_BYTES / 16];
    memcpy(parts, &x, sizeof x);
    UNROLL for (int k = 1; k < VECTOR_BYTES / 16; k++) parts[0] += parts[k];
    real sum = parts[0][0];
    UNROLL for (int k = 1; k < (int)(16 / sizeof(real)); k++) sum += parts[0][k];
    return sum;
}

INLINE void TYPED(add_lanes)(double *restrict sums, vector x) {
    typedef double wide __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));
    *(wide *)sums += __builtin_convertvector(x, wide);
}

static void TYPED(pack)(void *out, const double *weights, const double *less, const int *columns,
                        int count) {
    real *packed = out;
    for (int q = 0; q < count; q++)
        packed[q] = (real)(less ? weights[columns[q]] - less[columns[q]] : weights[columns[q]]);
    for (int q = count; q % RD_COLUMN_STEP; q++)
        packed[q] = 0;
}

/* `height` vectors of rows by `width` columns, held in registers for the whole sum. */
INLINE void TYPED(tile)(const int height, const int width, vector *out, bool add, const vector *in,
                        int step, const real *weights, size_t stride, const int *neurons,
                        int count) {
    vector sums[ACCUMULATORS];
    UNROLL for (int q = 0; q < width; q++) {
        UNROLL for (int v = 0; v < height; v++) {
            sums[q * height + v] = add ? out[q * step + v] : (vector){0};
        }
    }
    for (int p = 0; p < count; p++, in += step) {
        const real *row = weights + (size_t)neurons[p] * stride;
        UNROLL for (int q = 0; q < width; q++) {
            UNROLL for (int v = 0; v < height; v++) sums[q * height + v] += in[v] * row[q];
        }
    }
    UNROLL for (int q = 0; q < width; q++) {
        UNROLL for (int v = 0; v < height; v++) out[q * step + v] = sums[q * height + v];
    }
}

/* All columns of `height` vectors of rows, in tiles of about equal width. */
INLINE void TYPED(strip)(const int height, vector *out, int columns, bool add, const vector *in,
                         int step, const real *weights, size_t stride, const int *neurons,
                         int count) {
    const int widest = ACCUMULATORS / height / RD_COLUMN_STEP;
    int left = (columns + RD_COLUMN_STEP - 1) / RD_COLUMN_STEP;
    while (left > 0) {
        int width = left <= widest ? left : left < 2 * widest ? (left + 1) / 2 : widest;
#define TILE(w)                                                                                    \
    if (w <= widest && width == w)                                                                 \
    TYPED(tile)(height, w *RD_COLUMN_STEP, out, add, in, step, weights, stride, neurons, count)
        TILE(1);
        TILE(2);
        TILE(3);
        TILE(4);
        TILE(5);
        TILE(6);
#undef TILE
        out += width * RD_COLUMN_STEP * step;
        weights += width * RD_COLUMN_STEP;
        left -= width;
    }
}

static void TYPED(multiply)(void *out, int columns, bool add, const void *in, int rows,
                            const void *weights, size_t stride, const int *neurons, int count) {
    enum { RUN = 96 }; /* neurons whose coefficients and weights stay in the first-level cache */
    int step = rows / LANES, first = 0;
    do {
        int run = count - first < RUN + RUN / 2 ? count - first : RUN;
        for (int v = 0; v < step; v += TILE_VECTORS) {
            int height = step - v < TILE_VECTORS ? step - v : TILE_VECTORS;
#define STRIP(h)                                                                                   \
    if (h <= TILE_VECTORS && height == h)                                                          \
    TYPED(strip)(h, (vector *)out + v, columns, add || first > 0,                                  \
                 (const vector *)in + first * step + v, step, weights, stride, neurons + first, run)
            STRIP(1);
            STRIP(2);
            STRIP(3);
#undef STRIP
        }
        first += run;
    } while (first < count);
}

static void TYPED(scatter)(void *out, const int *place, const void *in, int rows,
                           const double *weights, const double *less, const int32_t *taps,
                           int count) {
    int step = rows / LANES;
    for (int v = 0; v < step; v++) {
        vector x = ((const vector *)in)[v];
        if (TYPED(total)(TYPED(absolute)(x)) == 0)
            continue; /* outside the receptive field of these rows */
        for (int k = 0; k < count; k++) {
            if (taps[k] >= 0 && place[taps[k]] >= 0) {
                real weight = (real)(less ? weights[k] - less[k] : weights[k]);
                ((vector *)out)[(size_t)place[taps[k]] * (size_t)step + (size_t)v] += x * weight;
            }
        }
    }
}

/* The part of a row that a pair of fields gives: the upper one where x > 0, else the lower. */
#define BY_SIGN(x, plane, field) (x##_up * (plane)[field] + x##_down * (plane)[(field) + 1])

static void TYPED(relax)(void *block, int rows, const void *planes, int side, int count,
                         double *constants) {
    int step = rows / LANES;
    for (int first = 0; first < count; first += RD_RELAX_RUN) {
        int end = count - first < RD_RELAX_RUN ? count : first + RD_RELAX_RUN;
        for (int v = 0; v < step; v++) {
            vector sum = {0};
            for (int p = first; p < end; p++) {
                const real *plane = (const real *)planes + p * RD_PLANE_SIZE + side * RD_B_SLOPE;
                vector *x = (vector *)block + p * step + v;
                vector x_up = TYPED(positive)(*x), x_down = *x - x_up;
                sum += BY_SIGN(x, plane, RD_A_OFFSET);
                *x = BY_SIGN(x, plane, RD_A_SLOPE);
            }
            TYPED(add_lanes)(constants + v * LANES, sum);
        }
    }
}

static void TYPED(relax_pair)(void *on_a, void *on_d, int rows, const void *planes, int count,
                              double *constants) {
    int step = rows / LANES;
    for (int first = 0; first < count; first += RD_RELAX_RUN) {
        int end = count - first < RD_RELAX_RUN ? count : first + RD_RELAX_RUN;
        for (int v = 0; v < step; v++) {
            vector sum = {0};
            for (int p = first; p < end; p++) {
                const real *plane = (const real *)planes + p * RD_PLANE_SIZE;
                vector *a = (vector *)on_a + p * step + v, *d = (vector *)on_d + p * step + v;
                vector d_up = TYPED(positive)(*d), d_down = *d - d_up;
                vector merged = *a + BY_SIGN(d, plane, RD_D_ON_A);
                vector a_up = TYPED(positive)(merged), a_down = merged - a_up;
                sum += BY_SIGN(a, plane, RD_A_OFFSET) + BY_SIGN(d, plane, RD_D_OFFSET);
                *a = BY_SIGN(a, plane, RD_A_SLOPE) + BY_SIGN(d, plane, RD_D_ON_Z);
                *d = BY_SIGN(d, plane, RD_D_ON_DELTA);
            }
            TYPED(add_lanes)(constants + v * LANES, sum);
        }
    }
}

static void TYPED(score)(double *scores, const void *block, int rows, const void *weights,
                         int count) {
    int step = rows / LANES;
    for (int p = 0; p < count; p++) {
        vector sum = {0};
        for (int v = 0; v < step; v++) {
            vector x = ((const vector *)block)[p * step + v];
            sum += TYPED(absolute)(x) * ((const vector *)weights)[v];
        }
        scores[p] += TYPED(total)(sum);
    }
}

#undef BY_SIGN
#undef LANES
#undef mask
#undef vector
