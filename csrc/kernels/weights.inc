/* The float64 kernels that read the networks' weights in place. A dense row runs in vectors as far
 * as it can; its tail, and a stencil's taps, go one at a time. */

#define LANES ((int)(VECTOR_BYTES / sizeof(double)))
#define AT(pointer, k) (*(vector64 *)((pointer) + (k)))
#define READ(pointer, k) (*(const vector64 *)((pointer) + (k)))

INLINE int vector_part(const rd_term *term) {
    return term->taps ? 0 : term->fan_in - term->fan_in % LANES;
}

/* The source neuron that weight k reads, or -1. */
INLINE int tap(rd_weights w, int k) { return w.taps ? w.taps[k] : k; }

/* Neurons that share a list of taps gather what it reads into a patch, and are dense rows on that.
 */
enum { LARGEST_PATCH = 4608, LEAST_SHARERS = 3 };

/* How many neurons from place p on use one patch; 0 if the first uses none. */
INLINE int sharers(rd_slice slice, int p) {
    const rd_term *term = slice.term;
    if (!term->taps || term->fan_in < LANES || term->fan_in > LARGEST_PATCH)
        return 0;
    int end = p + 1;
    while (end < slice.count &&
           term->taps_of[slice.neurons[end]] == term->taps_of[slice.neurons[p]])
        end++;
    return end - p < LEAST_SHARERS ? 0 : end - p;
}

INLINE rd_weights on_patch(rd_slice slice, int i) {
    rd_weights w = rd_weights_of(slice.term, i, slice.zeros);
    return (rd_weights){w.a, w.b, NULL};
}

/* A's sum alone, in two chains of additions that do not wait for each other. */
INLINE double sum_in_a(rd_weights w, int fan_in, const double *a) {
    int whole = w.taps ? 0 : fan_in - fan_in % (2 * LANES);
    vector64 even = {0}, odd = {0};
    for (int k = 0; k < whole; k += 2 * LANES) {
        even += READ(w.a, k) * READ(a, k);
        odd += READ(w.a, k + LANES) * READ(a, k + LANES);
    }
    double sum = total64(even + odd);
    for (int k = whole; k < fan_in; k++)
        sum += tap(w, k) < 0 ? 0 : w.a[k] * a[tap(w, k)];
    return sum;
}

INLINE void apply_row(rd_weights w, int fan_in, const double *a, const double *d, double *z,
                      double *delta) {
    if (!d) {
        *z += sum_in_a(w, fan_in, a);
        return;
    }
    int whole = w.taps ? 0 : fan_in - fan_in % LANES;
    vector64 z_sums = {0}, from_d = {0}, from_a = {0};
    for (int k = 0; k < whole; k += LANES) {
        z_sums += READ(w.a, k) * READ(a, k);
        from_d += READ(w.b, k) * READ(d, k);
        from_a += (READ(w.b, k) - READ(w.a, k)) * READ(a, k);
    }
    double z_sum = total64(z_sums), delta_sum = total64(from_d + from_a);
    for (int k = whole; k < fan_in; k++) {
        int j = tap(w, k);
        if (j >= 0) {
            z_sum += w.a[k] * a[j];
            delta_sum += w.b[k] * d[j] + (w.b[k] - w.a[k]) * a[j];
        }
    }
    *z += z_sum;
    *delta += delta_sum;
}

static void apply_patch(rd_slice slice, const double *a, const double *d, double *z,
                        double *delta) {
    double patch_a[LARGEST_PATCH], patch_d[LARGEST_PATCH];
    const int32_t *taps = rd_taps_of(slice.term, slice.neurons[0]);
    int fan_in = slice.term->fan_in;
    for (int k = 0; k < fan_in; k++)
        patch_a[k] = taps[k] < 0 ? 0 : a[taps[k]];
    for (int k = 0; k < fan_in && d; k++)
        patch_d[k] = taps[k] < 0 ? 0 : d[taps[k]];
    for (const int *i = slice.neurons; i != slice.neurons + slice.count; i++)
        apply_row(on_patch(slice, *i), fan_in, patch_a, d ? patch_d : NULL, z + *i, delta + *i);
}

static void apply(rd_slice slice, const double *a, const double *d, double *z, double *delta) {
    for (int p = 0, count; p < slice.count; p += count ? count : 1) {
        int i = slice.neurons[p];
        if ((count = sharers(slice, p)))
            apply_patch((rd_slice){slice.term, slice.neurons + p, count, slice.zeros}, a, d, z,
                        delta);
        else
            apply_row(rd_weights_of(slice.term, i, slice.zeros), slice.term->fan_in, a, d, z + i,
                      delta + i);
    }
}

INLINE void transpose_row(rd_weights w, int fan_in, double z, double delta, double *on_a,
                          double *on_d) {
    int whole = w.taps ? 0 : fan_in - fan_in % LANES;
    if (z == 0 && delta == 0)
        return;
    if (delta == 0) {
        for (int k = 0; k < whole; k += LANES)
            AT(on_a, k) += READ(w.a, k) * z;
        for (int k = whole; k < fan_in; k++) {
            if (tap(w, k) >= 0)
                on_a[tap(w, k)] += w.a[k] * z;
        }
        return;
    }
    for (int k = 0; k < whole; k += LANES) {
        vector64 a = READ(w.a, k), b = READ(w.b, k);
        AT(on_a, k) += a * z + (b - a) * delta;
        AT(on_d, k) += b * delta;
    }
    for (int k = whole; k < fan_in; k++) {
        int j = tap(w, k);
        if (j >= 0) {
            on_a[j] += w.a[k] * z + (w.b[k] - w.a[k]) * delta;
            on_d[j] += w.b[k] * delta;
        }
    }
}

INLINE void add_patch(double *sums, const int32_t *taps, const double *patch, int fan_in) {
    for (int k = 0; k < fan_in; k++) {
        if (taps[k] >= 0)
            sums[taps[k]] += patch[k];
    }
}

static void transpose_patch(rd_slice slice, const double *on_z, const double *on_delta,
                            double *on_a, double *on_d) {
    double patch_a[LARGEST_PATCH], patch_d[LARGEST_PATCH];
    const int32_t *taps = rd_taps_of(slice.term, slice.neurons[0]);
    int fan_in = slice.term->fan_in;
    memset(patch_a, 0, (size_t)fan_in * sizeof(double));
    memset(patch_d, 0, (size_t)fan_in * sizeof(double));
    bool has_delta = false;
    for (const int *i = slice.neurons; i != slice.neurons + slice.count; i++) {
        transpose_row(on_patch(slice, *i), fan_in, on_z[*i], on_delta[*i], patch_a, patch_d);
        has_delta |= on_delta[*i] != 0;
    }
    add_patch(on_a, taps, patch_a, fan_in);
    if (has_delta)
        add_patch(on_d, taps, patch_d, fan_in);
}

static void apply_transposed(rd_slice slice, const double *on_z, const double *on_delta,
                             double *on_a, double *on_d) {
    for (int p = 0, count; p < slice.count; p += count ? count : 1) {
        int i = slice.neurons[p];
        if ((count = sharers(slice, p)))
            transpose_patch((rd_slice){slice.term, slice.neurons + p, count, slice.zeros}, on_z,
                            on_delta, on_a, on_d);
        else
            transpose_row(rd_weights_of(slice.term, i, slice.zeros), slice.term->fan_in, on_z[i],
                          on_delta[i], on_a, on_d);
    }
}

static void spread(rd_slice slice, int side, const double *centre, const double *radius,
                   double *source_centre, double *source_radius) {
    int whole = vector_part(slice.term);
    for (int p = 0; p < slice.count; p++) {
        int i = slice.neurons[p];
        rd_weights w = rd_weights_of(slice.term, i, slice.zeros);
        const double *weights = side == RD_A ? w.a : w.b;
        double c = centre[i], r = radius[i];
        for (int k = 0; k < whole; k += LANES) {
            AT(source_centre, k) += READ(weights, k) * c;
            AT(source_radius, k) += absolute64(READ(weights, k)) * r;
        }
        for (int k = whole; k < slice.term->fan_in; k++) {
            int j = tap(w, k);
            if (j >= 0) {
                source_centre[j] += weights[k] * c;
                source_radius[j] += fabs(weights[k]) * r;
            }
        }
    }
}

/* The four products of a paired stage: A's, B's, and the two that make up their difference.
 * PRODUCT(quantity summed, weight, quantity read) is defined at each use. */
#define PAIRED_PRODUCTS(a, b)                                                                      \
    do {                                                                                           \
        PRODUCT(RD_A, (a), RD_A);                                                                  \
        PRODUCT(RD_B, (b), RD_B);                                                                  \
        PRODUCT(RD_DELTA, (b), RD_DELTA);                                                          \
        PRODUCT(RD_DELTA, ((b) - (a)), RD_A);                                                      \
    } while (0)

#define FIELD(quantity, field) (source + (3 * quantity + field) * stride)

static void weigh(rd_slice slice, const double *source, size_t stride, double *sums) {
    int whole = vector_part(slice.term);
    for (int p = 0; p < slice.count; p++, sums += RD_WEIGH_ARRAYS) {
        rd_weights w = rd_weights_of(slice.term, slice.neurons[p], slice.zeros);
        vector64 wide[RD_WEIGH_ARRAYS] = {{0}};
        double narrow[RD_WEIGH_ARRAYS] = {0};
#define PRODUCT(to, weight, from)                                                                  \
    wide[3 * to + RD_CENTRE] += weight * READ(FIELD(from, RD_CENTRE), k),                          \
        wide[3 * to + RD_RADIUS] += absolute64(weight) * READ(FIELD(from, RD_RADIUS), k),          \
        wide[3 * to + RD_MASS] += absolute64(weight) * READ(FIELD(from, RD_MASS), k)
        for (int k = 0; k < whole; k += LANES)
            PAIRED_PRODUCTS(READ(w.a, k), READ(w.b, k));
#undef PRODUCT
#define PRODUCT(to, weight, from)                                                                  \
    narrow[3 * to + RD_CENTRE] += weight * FIELD(from, RD_CENTRE)[tap(w, k)],                      \
        narrow[3 * to + RD_RADIUS] += fabs(weight) * FIELD(from, RD_RADIUS)[tap(w, k)],            \
        narrow[3 * to + RD_MASS] += fabs(weight) * FIELD(from, RD_MASS)[tap(w, k)]
        for (int k = whole; k < slice.term->fan_in; k++) {
            if (tap(w, k) >= 0)
                PAIRED_PRODUCTS(w.a[k], w.b[k]);
        }
#undef PRODUCT
        UNROLL for (int n = 0; n < RD_WEIGH_ARRAYS; n++) {
            sums[n] += whole ? narrow[n] + total64(wide[n]) : narrow[n];
        }
    }
}

/* One vector of columns of one neuron's symbolic intervals. */
INLINE void propagate_neuron(const bool only_a, rd_weights w, const double *source,
                             const int *reads, int count, size_t columns, double *sums) {
    vector64 wide[RD_SYMBOLIC_ARRAYS] = {{0}};
    for (int k = 0; k < count; k++) {
        if (reads[k] < 0)
            continue;
        const double *read = source + (size_t)reads[k] * RD_SYMBOLIC_ARRAYS * columns;
        double a = w.a[w.taps ? k : reads[k]], b = w.b[w.taps ? k : reads[k]];
#define PRODUCT(to, weight, from)                                                                  \
    wide[2 * to] += weight * READ(read, 2 * from * columns),                                       \
        wide[2 * to + 1] += fabs(weight) * READ(read, (2 * from + 1) * columns)
        if (only_a)
            PRODUCT(RD_A, a, RD_A);
        else
            PAIRED_PRODUCTS(a, b);
#undef PRODUCT
    }
    UNROLL for (size_t n = 0; n < RD_SYMBOLIC_ARRAYS; n++) {
        if (n < 2 || !only_a)
            AT(sums, n * columns) += wide[n];
    }
}

static void propagate(rd_slice slice, const double *source, const int *live, int live_count,
                      int columns, bool only_a, double *sums) {
    size_t size = (size_t)columns;
    for (int c = 0; c < columns; c += LANES) {
        for (int p = 0; p < slice.count; p++) {
            rd_weights w = rd_weights_of(slice.term, slice.neurons[p], slice.zeros);
            const int *reads = w.taps ? w.taps : live;
            int count = w.taps ? slice.term->fan_in : live_count;
            double *out = sums + (size_t)slice.neurons[p] * RD_SYMBOLIC_ARRAYS * size + c;
            if (only_a)
                propagate_neuron(true, w, source + c, reads, count, size, out);
            else
                propagate_neuron(false, w, source + c, reads, count, size, out);
        }
    }
}
