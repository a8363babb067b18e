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
    real lanes[LANES];
    memcpy(lanes, &x, sizeof x);
    for (int r = 0; r < LANES; r++)
        sums[r] += lanes[r];
}

/* RD_COLUMN_STEP weights of a row. */
typedef double TYPED(given) __attribute__((vector_size(RD_COLUMN_STEP * sizeof(double))));
typedef real TYPED(packed)
    __attribute__((vector_size(RD_COLUMN_STEP * sizeof(real)), aligned(8), may_alias));

#define GATHER(row, at)                                                                            \
    ((TYPED(given)){(row)[(at)[0]], (row)[(at)[1]], (row)[(at)[2]], (row)[(at)[3]]})
#define PUT(out, q, weights)                                                                       \
    (*(TYPED(packed) *)((real *)(out) + (q)) = __builtin_convertvector(weights, TYPED(packed)))

static void TYPED(pack)(void *out, const double *a, const int *columns, int count) {
    for (int q = 0; q < count; q += RD_COLUMN_STEP)
        PUT(out, q, GATHER(a, columns + q));
}

static void TYPED(pack_pair)(void *const out[3], const double *a, const double *b,
                             const int *columns, int count) {
    void *of_a = out[RD_A], *of_b = out[RD_B], *of_change = out[RD_DELTA];
    for (int q = 0; q < count; q += RD_COLUMN_STEP) {
        TYPED(given) from_a = GATHER(a, columns + q), from_b = GATHER(b, columns + q);
        PUT(of_a, q, from_a);
        PUT(of_b, q, from_b);
        PUT(of_change, q, from_b - from_a);
    }
}

#undef GATHER
#undef PUT

/* The operands of `multiply`, for some of its neurons. */
typedef struct {
    const vector *in;
    const real *weights;
    const int *neurons;
    size_t stride;
    int count, step;
    bool add;
} TYPED(operands);

/* `height` vectors of rows by `width` columns, held in registers for the whole sum. */
INLINE void TYPED(tile)(const int height, const int width, vector *out, TYPED(operands) o) {
    vector sums[ACCUMULATORS];
    UNROLL for (int n = 0; n < width * height; n++) sums[n] = (vector){0};
    for (int p = 0; p < o.count; p++, o.in += o.step) {
        const real *row = o.weights + (size_t)o.neurons[p] * o.stride;
        if (height > 1)
            __builtin_prefetch(row + 128 / sizeof(real)); /* a wide layer's rows are far apart */
        UNROLL for (int q = 0; q < width; q++) {
            UNROLL for (int v = 0; v < height; v++) sums[q * height + v] += o.in[v] * row[q];
        }
    }
#define EACH(operator)                                                                             \
    UNROLL for (int q = 0; q < width; q++, out += o.step) {                                        \
        UNROLL for (int v = 0; v < height; v++) out[v] operator sums[q * height + v];              \
    }
    if (o.add) {
        EACH(+=)
    } else {
        EACH(=)
    }
#undef EACH
}

/* All columns of `groups` times `height` vectors of rows, in tiles of about equal width. */
INLINE void TYPED(strip)(const int height, int groups, vector *out, int columns,
                         TYPED(operands) o) {
    const int widest = ACCUMULATORS / height / RD_COLUMN_STEP;
    int left = (columns + RD_COLUMN_STEP - 1) / RD_COLUMN_STEP;
    while (left > 0) {
        int width = left <= widest ? left : left < 2 * widest ? (left + 1) / 2 : widest;
        for (int g = 0; g < groups; g++) {
            TYPED(operands) group = o;
            group.in += g * height;
#define TILE(w)                                                                                    \
    if (w <= widest && width == w)                                                                 \
    TYPED(tile)(height, (w) * RD_COLUMN_STEP, out + g * height, group)
            TILE(1);
            TILE(2);
            TILE(3);
            TILE(4);
            TILE(5);
            TILE(6);
#undef TILE
        }
        out += width * RD_COLUMN_STEP * o.step;
        o.weights += width * RD_COLUMN_STEP;
        left -= width;
    }
}

static void TYPED(multiply)(void *out, int columns, bool add, const void *in, int rows,
                            const void *weights, size_t stride, const int *neurons, int count) {
    enum { RUN = 96 }; /* neurons whose coefficients and weights stay in the first-level cache */
    int step = rows / LANES, rest = step % TILE_VECTORS, first = 0;
    do {
        int run = count - first < RUN + RUN / 2 ? count - first : RUN;
        TYPED(operands)
        o = {(const vector *)in + first * step,
             weights,
             neurons + first,
             stride,
             run,
             step,
             add || first > 0};
        if (step > rest)
            TYPED(strip)(TILE_VECTORS, step / TILE_VECTORS, out, columns, o);
        o.in += step - rest;
        if (rest == 1)
            TYPED(strip)(1, 1, (vector *)out + step - rest, columns, o);
        if (rest == 2)
            TYPED(strip)(2, 1, (vector *)out + step - rest, columns, o);
        first += run;
    } while (first < count);
}

/* Only the few neurons whose own rows lie in a vector enter its sums. */
static void TYPED(multiply_seeds)(void *out, int columns, bool add, const void *in, int rows,
                                  const void *weights, size_t stride, const int *neurons,
                                  int count, int sides) {
    int step = rows / LANES, each = LANES / sides;
    for (int v = 0, first = 0; v < step; v++, first += each) {
        TYPED(operands)
        o = {(const vector *)in + first * step + v,
             weights,
             neurons + first,
             stride,
             count - first < each ? count - first : each,
             step,
             add};
        TYPED(strip)(1, 1, (vector *)out + v, columns, o);
    }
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
#define BY_RADIUS(x, plane, field) (x * (plane)[field] + TYPED(absolute)(x) * (plane)[(field) + 1])

static void TYPED(relax)(void *block, int rows, const void *planes, int side, int bent, int count,
                         double *constants) {
    int step = rows / LANES;
    for (int first = 0; first < count; first += RD_RELAX_RUN) {
        int end = count - first < RD_RELAX_RUN ? count : first + RD_RELAX_RUN;
        for (int v = 0; v < step; v++) {
            const real *plane = (const real *)planes + first * RD_PLANE_SIZE + side * RD_B_SLOPE;
            vector sum = {0}, *x = (vector *)block + first * step + v;
            int p = first;
            for (; p < end && p < bent; p++, x += step, plane += RD_PLANE_SIZE) {
                vector x_up = TYPED(positive)(*x), x_down = *x - x_up;
                sum += BY_SIGN(x, plane, RD_A_OFFSET);
                *x = BY_SIGN(x, plane, RD_A_SLOPE);
            }
            for (; p < end; p++, x += step, plane += RD_PLANE_SIZE)
                sum += BY_RADIUS(*x, plane, RD_A_OFFSET);
            TYPED(add_lanes)(constants + v * LANES, sum);
        }
    }
}

static void TYPED(relax_pair)(void *on_a, void *on_d, int rows, const void *planes, int bent,
                              int count, double *constants) {
    int step = rows / LANES;
    for (int first = 0; first < count; first += RD_RELAX_RUN) {
        int end = count - first < RD_RELAX_RUN ? count : first + RD_RELAX_RUN;
        for (int v = 0; v < step; v++) {
            const real *plane = (const real *)planes + first * RD_PLANE_SIZE;
            vector sum = {0};
            vector *a = (vector *)on_a + first * step + v, *d = (vector *)on_d + first * step + v;
            int p = first;
            for (; p < end && p < bent; p++, a += step, d += step, plane += RD_PLANE_SIZE) {
                vector d_up = TYPED(positive)(*d), d_down = *d - d_up;
                vector merged = *a + d_up * plane[RD_D_ON_A] + d_down * plane[RD_D_ON_A + 1];
                vector a_up = TYPED(positive)(merged), a_down = merged - a_up;
                vector on_z = BY_SIGN(d, plane, RD_D_ON_Z), offset = BY_SIGN(d, plane, RD_D_OFFSET);
                vector on_delta = BY_SIGN(d, plane, RD_D_ON_DELTA);
                sum += offset + a_up * plane[RD_A_OFFSET] + a_down * plane[RD_A_OFFSET + 1];
                *a = on_z + a_up * plane[RD_A_SLOPE] + a_down * plane[RD_A_SLOPE + 1];
                *d = on_delta;
            }
            for (; p < end; p++, a += step, d += step, plane += RD_PLANE_SIZE)
                sum += BY_RADIUS(*a, plane, RD_A_OFFSET) + BY_RADIUS(*d, plane, RD_D_OFFSET);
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

#undef BY_RADIUS
#undef BY_SIGN
#undef LANES
#undef mask
#undef vector
