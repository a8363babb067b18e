#include "passes/substitute.h"

/* A product of this many weights goes to BLAS, if the caller gave one. */
enum { WIDE_PRODUCT = 128 * 128 };

void rd_begin_rows(rd_bounder *b, rd_rows *rows, int pass, int count) {
    rows->pass = pass;
    rows->count = count;
    rows->underflow = 0;
    rows->rows = rd_whole_lanes(b, count);
    memset(rows->bounds, 0, (size_t)rows->rows * sizeof(double));
    for (int k = 0; k <= b->model->last; k++)
        b->layers[k].filled[0] = b->layers[k].filled[1] = false;
}

/* A stage's coefficients in the block, cleared if nothing has been put there. */
static void *open_block(rd_bounder *b, const rd_rows *rows, int k, int part) {
    rd_layer *layer = &b->layers[k];
    if (!layer->filled[part]) {
        size_t reals = (size_t)(layer->count + RD_COLUMN_STEP) * (size_t)rows->rows;
        rd_clear(b->model, layer->block[part], reals * b->kernels->size);
    }
    layer->filled[part] = true;
    return layer->block[part];
}

/* One product of a step: `in` times one of a term's three matrices, into one part of its source. */
typedef struct {
    const rd_rows *rows;
    const rd_term *term;
    rd_packed *packed;
    const int *neurons;
    int count;
    int sides; /* not 0 where `in` is seeds: so many rows for each neuron, and zeros elsewhere */
    bool is_packed;
} step;

/* Pack the rows that are not current: W_A's, or with `all` those of the three matrices. */
static void pack_rows(rd_bounder *b, const step *s, bool all) {
    const rd_layer *source = &b->layers[s->term->source];
    size_t row_bytes = rd_packed_stride(source->count) * b->kernels->size;
    uint64_t *const *stamps = s->packed->stamps;
    for (int p = 0; p < s->count; p++) {
        int i = s->neurons[p];
        if (stamps[all][i] == source->version)
            continue;
        if (rd_stopped(b->model))
            return;
        rd_weights w = rd_weights_of(s->term, i, b->model->zeros);
        void *out[3];
        for (int q = RD_A; q <= RD_DELTA; q++)
            out[q] = (char *)s->packed->rows[q] + (size_t)i * row_bytes;
        if (all)
            b->kernels->pack_pair(out, w.a, w.b, source->live, source->count);
        else
            b->kernels->pack(out[RD_A], w.a, source->live, source->count);
        stamps[0][i] = stamps[all][i] = source->version;
    }
}

/* Every live row is needed in all three matrices sooner or later, so they are packed together. A
 * shared stage has only the one. */
static void pack(rd_bounder *b, const step *s, int k) {
    const rd_layer *layer = &b->layers[k], *source = &b->layers[s->term->source];
    uint64_t *whole = s->packed->whole;
    bool is_paired = !b->model->stages[k].shared;
    if (s->neurons != layer->live) {
        bool finds_dead = s->rows->pass == RD_A && s->sides != 2;
        pack_rows(b, s, is_paired && !finds_dead);
    } else if (whole[0] != layer->version || whole[1] != source->version) {
        pack_rows(b, s, is_paired);
        whole[0] = layer->version;
        whole[1] = source->version;
    }
}

/* BLAS wants the rows of weights side by side, so they are gathered a batch at a time. Its threads
 * are held to one by the caller, so it runs in this thread's floating-point state. */
static void multiply_with_blas(rd_bounder *b, const step *s, int matrix, const void *in, void *out,
                               size_t stride) {
    enum { BATCH = 256 };
    size_t size = b->kernels->size, row_bytes = stride * size;
    int rows = s->rows->rows, columns = b->layers[s->term->source].count, lead = (int)stride;
    float one32 = 1;
    double one64 = 1;
    void *one = b->precise ? (void *)&one64 : (void *)&one32;
    if (!b->gathered)
        b->gathered = RD_TAKE(&b->arena, BATCH * rd_packed_stride(b->model->widest), double);
    for (int first = 0; first < s->count && !rd_must_stop(b); first += BATCH) {
        int count = rd_at_most(s->count - first, BATCH);
        for (int p = 0; p < count; p++) {
            const char *row = s->packed->rows[matrix];
            memcpy((char *)b->gathered + (size_t)p * row_bytes,
                   row + (size_t)s->neurons[first + p] * row_bytes, (size_t)columns * size);
        }
        b->model->options.gemm[b->precise]("N", "T", &rows, &columns, &count, one,
                                           (char *)in + (size_t)(first * rows) * size, &rows,
                                           b->gathered, &lead, one, out, &rows);
    }
}

static void push_packed(rd_bounder *b, const step *s, int matrix, const void *in, int part) {
    rd_layer *source = &b->layers[s->term->source];
    size_t stride = rd_packed_stride(source->count);
    if (s->sides) {
        b->kernels->multiply_seeds(source->block[part], source->count, source->filled[part], in,
                                   s->rows->rows, s->packed->rows[matrix], stride, s->neurons,
                                   s->count, s->sides);
        source->filled[part] = true;
        return;
    }
    if (b->model->options.gemm[b->precise] && (double)s->count * source->count >= WIDE_PRODUCT) {
        void *out = open_block(b, s->rows, s->term->source, part);
        multiply_with_blas(b, s, matrix, in, out, stride);
        return;
    }
    size_t neuron_bytes = (size_t)s->rows->rows * b->kernels->size;
    for (int first = 0; first < s->count && !rd_stopped(b->model); first += RD_BATCH) {
        b->kernels->multiply(source->block[part], source->count, source->filled[part],
                             (const char *)in + (size_t)first * neuron_bytes, s->rows->rows,
                             s->packed->rows[matrix], stride, s->neurons + first,
                             rd_at_most(s->count - first, RD_BATCH));
        source->filled[part] = true;
    }
}

static void push_unpacked(rd_bounder *b, const step *s, int matrix, const void *in, int part) {
    void *out = open_block(b, s->rows, s->term->source, part);
    size_t neuron_bytes = (size_t)s->rows->rows * b->kernels->size;
    for (int p = 0; p < s->count && !rd_must_stop(b); p++) {
        rd_weights w = rd_weights_of(s->term, s->neurons[p], b->model->zeros);
        const double *weights = matrix == RD_A ? w.a : w.b, *less = matrix == RD_DELTA ? w.a : NULL;
        b->kernels->scatter(out, b->layers[s->term->source].place,
                            (const char *)in + (size_t)p * neuron_bytes, s->rows->rows, weights,
                            less, w.taps ? w.taps : b->model->in_order, s->term->fan_in);
    }
}

static void push(rd_bounder *b, const step *s, int matrix, const void *in, int part) {
    const double *const *weights = s->term->weights;
    bool is_zero = matrix == RD_DELTA ? weights[RD_A] == weights[RD_B] : !weights[matrix];
    if (in && !is_zero)
        (s->is_packed ? push_packed : push_unpacked)(b, s, matrix, in, part);
}

/* Add coefficients of some of stage k's sums, less bias and noise, to those of its sources.
 * `on_sum` is for the sum of the pass's own network, z for RD_DELTA. Either may be null. */
static void push_back(rd_bounder *b, step s, int k, const void *on_sum, const void *on_delta) {
    const rd_rows *rows = s.rows;
    const rd_stage *stage = &b->model->stages[k];
    for (int t = 0; t < stage->term_count; t++) {
        s.term = &stage->terms[t];
        s.packed = &b->layers[k].packed[t];
        /* Packing costs more than one narrow block does, and an easy query may need no other. */
        s.is_packed = !s.term->taps && (s.packed->is_used || rows->rows > b->kernels->lanes);
        s.packed->is_used = true;
        if (s.is_packed)
            pack(b, &s, k);
        push(b, &s, rows->pass == RD_B && !stage->shared ? RD_B : RD_A, on_sum, 0);
        /* delta = (W_B - W_A) a + W_B d, and d is 0 in a shared stage. */
        push(b, &s, RD_DELTA, on_delta, 0);
        if (!b->model->stages[s.term->source].shared)
            push(b, &s, RD_B, on_delta, 1);
    }
}

void rd_seed_sums(rd_bounder *b, const rd_rows *rows, int k, const int *neurons, int count,
                  int sides) {
    memset(b->seeds, 0, (size_t)(count * rows->rows) * b->kernels->size);
    for (int p = 0; p < count; p++) {
        for (int side = 0; side < sides; side++)
            rd_store(b, b->seeds, (size_t)(p * (rows->rows + sides) + side), side ? -1 : 1);
    }
    step s = {.rows = rows, .neurons = neurons, .count = count, .sides = sides};
    bool of_delta = rows->pass == RD_DELTA;
    push_back(b, s, k, of_delta ? NULL : b->seeds, of_delta ? b->seeds : NULL);
}

void rd_step_back(rd_bounder *b, rd_rows *rows, int k, rd_relaxed through) {
    rd_layer *layer = &b->layers[k];
    rows->underflow += layer->underflow;
    if (!layer->filled[0] && !layer->filled[1] && k > 0)
        return;
    void *on_a = open_block(b, rows, k, 0);
    void *on_d = layer->filled[1] ? layer->block[1] : NULL;
    if (rd_must_stop(b))
        return;
    if (on_d) {
        b->kernels->relax_pair(on_a, on_d, rows->rows, through.planes, through.bent, through.count,
                               rows->bounds);
    } else {
        b->kernels->relax(on_a, rows->rows, through.planes, rows->pass == RD_B, through.bent,
                          through.count, rows->bounds);
    }
    step s = {.rows = rows, .neurons = through.neurons, .count = through.count};
    push_back(b, s, k, on_a, on_d);
}

double rd_bound_on_polytope(rd_bounder *b, int rows, int row, double bound, double *corner) {
    rd_polytope *p = b->polytope;
    for (const int *i = p->inputs; i != p->inputs + p->input_count; i++)
        p->slopes[*i] = rd_load(b, b->layers[0].block[0], (size_t)*i * (size_t)rows + (size_t)row);
    return rd_polytope_bound(p, bound, p->slopes, corner);
}

void rd_substitute(rd_bounder *b, rd_rows *rows, int top) {
    for (int k = top; k >= 0 && !rd_must_stop(b); k--) {
        const rd_layer *layer = &b->layers[k];
        rd_step_back(b, rows, k,
                     (rd_relaxed){layer->live, layer->count, layer->bent, layer->planes});
    }
    /* A product that was left out, on a stop or for want of memory, leaves no bound. Neither
     * condition ever clears, so testing for them here is enough. */
    bool is_cut_short = rd_must_stop(b);
    for (int r = 0; r < rows->rows; r++) {
        double bound = rows->bounds[r] + rows->underflow;
        rows->bounds[r] = is_cut_short ? NAN : rd_above(bound, fabs(bound));
    }
    for (int r = 0; r < rows->count && b->is_cut && !is_cut_short; r++)
        rows->bounds[r] = rd_bound_on_polytope(b, rows->rows, r, rows->bounds[r], NULL);
}
