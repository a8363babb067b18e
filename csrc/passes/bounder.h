/* What the passes know of the box at hand, and one thread's memory for them. */
#ifndef RD_BOUNDER_H
#define RD_BOUNDER_H

#include "passes/polytope.h"
#include "relax/neuron.h"

/* A dense term's weights in the working precision, on the source's live columns only. A row is
 * packed when it is first needed, and is current while its stamp equals the source's version. */
typedef struct {
    void *rows[3];       /* W_A, W_B and their difference */
    uint64_t *stamps[2]; /* of W_A, and of all three */
    uint64_t whole[2];   /* the two stages' versions when every live row last had all three */
    bool is_used;
} rd_packed;

typedef struct {
    int *live, count; /* the neurons that take part in products */
    int bent;         /* how many of them, listed first, do not just pass their sums on */
    int *place;       /* a neuron's position in `live`, or -1 */
    uint64_t version; /* changes with `live` and with the precision */
    void *planes;     /* a relaxation per live neuron */
    double underflow; /* at least all that underflow can cost a row at this stage */
    void *block[2];   /* rows on their way back: coefficients of a (or b), and of d */
    bool filled[2];
    rd_packed *packed;
    double *symbolic; /* the forward pass's expressions, allocated on first use */
} rd_layer;

/* Some live neurons of the last stage, in the order of its `live`. */
typedef struct {
    int *neurons, *places;
    int count, bent;
    bool *is_listed; /* per output; all false but while the list is being made */
} rd_output_list;

typedef struct {
    const rd_model *model;
    rd_arena arena;
    const atomic_int *idle;       /* threads without a box; if null, all but this one */
    struct rd_workspace *windows; /* the caller's, if the model has sites */

    /* The box at hand, which the caller sets. */
    rd_range *box;
    rd_polytope *polytope; /* null if the problem has no halfspaces */
    bool is_cut;           /* some pass through the box, and `polytope` has entered it */
    int8_t *phase[2];      /* per neuron and network: -1 or 1 where the path fixes the sum's sign */
    bool has_phases;
    rd_neuron *neurons;
    double *bounds;           /* per case; a pass lowers those that are open */
    const double *thresholds; /* per case */
    bool wants_corner;        /* even if every case closes */
    bool is_read[3];          /* A, B and delta; see rd_note_reads */
    const rd_neuron *around;  /* if not null, of a box around it: no steps are ruled out beyond */

    /* What a pass leaves, beside narrower `neurons` and lower `bounds`. */
    rd_layer *layers;
    int worst;             /* the case with the largest bound among those that were open, or -1 */
    double *corner;        /* where its linear bound peaks */
    double *scores;        /* per input, how much the unstable neurons depend on it */
    double range_rounding; /* the largest share of an unstable neuron's width that is rounding */
    double bound_rounding; /* the part of the worst case's bound that is rounding */
    bool was_limited;      /* a pass on windows would have done more with more capacity */

    /* The backward pass's precision. */
    bool precise;
    const rd_block_kernels *kernels;

    /* Scratch, by the file that uses it. */
    int *sorted[2];                        /* bounder.c */
    double *weighed_source, *weighed_sums; /* intervals.c */
    void *gathered, *seeds;                /* substitute.c */
    int *chosen;                           /* tighten.c */
    void *votes;
    int *pending; /* cases.c */
    double *row_bounds;
    rd_output_list outputs; /* forward.c and backward.c: the outputs that objectives read */
    double *on_a, *on_d;    /* and one objective's coefficients of them */
    double *function;       /* forward.c */
    void *output_planes;    /* backward.c */
} rd_bounder;

bool rd_bounder_init(rd_bounder *, const rd_model *, rd_memory *);
void rd_bounder_free(rd_bounder *);

/* Check the arena for failure. */
rd_output_list rd_output_list_new(const rd_model *, rd_arena *);

/* Before the passes over a box: reset `neurons` unless they hold on a box around it, and narrow
 * them by `box` and `phase`. */
void rd_forget_neurons(rd_bounder *);
void rd_impose_box(rd_bounder *);

/* Set `is_read`. Where no case compares the networks, each is bounded by itself, and only while an
 * open case reads it. This only saves work: a range that gets no rows stays wider. */
void rd_note_reads(rd_bounder *);

void rd_bounder_set_precision(rd_bounder *, bool precise);

/* List a stage's live neurons in `sorted[0]`, the bent ones first. Returns how many there are. */
int rd_sort_neurons(rd_bounder *, int k, int *bent);

/* Rebuild a stage's list of live neurons from what is now known. */
void rd_update_live(rd_bounder *, int k);

/* For a box with no point in it. */
void rd_close_all_cases(rd_bounder *);

/* Once a pass has narrowed a stage: whether it should go on to the next. It should not after a
 * stop, where a value may overflow, or where the box is empty, which closes every case. */
bool rd_accept_stage(rd_bounder *, int k);

static inline rd_neuron *rd_neurons(const rd_bounder *b, int k) {
    return b->neurons + b->model->layout[k].first;
}

static inline bool rd_bends_where_read(const rd_bounder *b, int k, int i) {
    rd_kind kind = b->model->stages[k].kind;
    const rd_range *sum = rd_neurons(b, k)[i].sum;
    bool in_a = rd_bends(kind, sum[RD_A]), in_b = rd_bends(kind, sum[RD_B]);
    return (b->is_read[RD_A] & in_a) | (b->is_read[RD_B] & in_b);
}

/* A maximum whose d is relaxed to a constant range, which makes it a bent neuron. */
static inline bool rd_is_flat(const rd_bounder *b, int k, int i) {
    const rd_maximum *maxima = b->model->layout[k].maxima;
    return maxima && !b->model->stages[k].shared &&
           rd_maximum_is_flat(&maxima[i], b->neurons, &rd_neurons(b, k)[i]);
}

static inline bool rd_case_is_open(const rd_bounder *b, int c) {
    return rd_is_open(b->bounds[c], b->thresholds[c]);
}

/* Like a stop, a failed allocation is for good. */
static inline bool rd_must_stop(const rd_bounder *b) {
    return b->arena.failed || rd_stopped(b->model);
}

static inline double rd_load(const rd_bounder *b, const void *reals, size_t index) {
    return b->precise ? ((const double *)reals)[index] : ((const float *)reals)[index];
}

static inline void rd_store(const rd_bounder *b, void *reals, size_t index, double value) {
    if (b->precise)
        ((double *)reals)[index] = value;
    else
        ((float *)reals)[index] = (float)value;
}

/* The widest that a packed row gets: whole cache lines, and an odd number of them, so that a
 * column does not crowd into a few cache sets. */
static inline size_t rd_packed_stride(int columns) {
    return (size_t)((columns + 15) / 16 | 1) * 16;
}

#endif
