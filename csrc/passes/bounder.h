/* One thread's workspace for bounding boxes. Nothing is allocated per box but the box's cache. */
#ifndef RD_BOUNDER_H
#define RD_BOUNDER_H

#include "search/node.h"
#include "passes/vectors.h"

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
    double dust;      /* at least all that underflow can cost a row at this stage */
    void *block[2];   /* rows on their way back: coefficients of a (or b), and of d */
    bool filled[2];
    rd_packed *packed;
    double *symbolic; /* the forward pass's expressions, allocated on first use */
} rd_layer;

typedef struct {
    const rd_model *model;
    rd_arena arena;
    const atomic_bool *stop;

    /* The box at hand. */
    rd_range *box;
    int8_t *phase[2]; /* per neuron and network: -1 or 1 where the path fixes the sum's sign */
    bool has_phases;
    rd_neuron *neurons;
    bool precise;
    const rd_block_kernels *kernels;
    rd_layer *layers;

    /* What the pass leaves for the choice of a split, and for the attack. */
    int worst;      /* the case with the largest bound among those that were open */
    double *corner; /* where its linear bound peaks */
    double *scores; /* per input, how much the unstable neurons depend on it */
    bool tuned;     /* its slopes were optimised, which gives `slack` */
    double *slack;  /* per neuron and network, what its relaxation costs the worst case */
    double blur;    /* the share of the unstable neurons' widths that is rounding */
    double haze;    /* the part of the worst case's bound that is rounding */
    rd_list *proof; /* where the hints that close a case go, or null */

    /* Scratch. */
    int *chosen, *pending, *sorted[2];
    void *seeds, *gathered;
    double *weighed_source, *weighed_sums, *row_bounds;
    rd_vectors coefficients, values;
    struct rd_tuner *tuner;
} rd_bounder;

bool rd_bounder_init(rd_bounder *, const rd_model *, rd_memory *, const atomic_bool *stop);
void rd_bounder_free(rd_bounder *);

/* Set `box` and `phase` from a node's path. */
void rd_bounder_enter(rd_bounder *, const rd_node *);

void rd_bounder_set_precision(rd_bounder *, bool precise);

/* List a stage's live neurons in `sorted[0]`, the bent ones first. Returns how many there are. */
int rd_sort_neurons(rd_bounder *, int k, int *bent);

/* Rebuild a stage's list of live neurons from what is now known. */
void rd_update_live(rd_bounder *, int k);

static inline rd_neuron *rd_neurons(const rd_bounder *b, int k) {
    return b->neurons + b->model->layout[k].first;
}

static inline bool rd_must_stop(const rd_bounder *b) {
    return b->arena.failed || atomic_load_explicit(b->stop, memory_order_relaxed);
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
