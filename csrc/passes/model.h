/* A problem, with what the passes derive from it once. All threads read it and none writes. */
#ifndef RD_MODEL_H
#define RD_MODEL_H

#include <math.h>
#include <string.h>

#include "kernels/kernels.h"
#include "relax/maximum.h"

/* With this many free inputs or fewer, halving them beats anything costlier. */
enum { RD_FEW_INPUTS = 8 };

typedef struct {
    int first;        /* the index of its first neuron among all stages' neurons */
    int fan_in;       /* products in one of its sums */
    int fan_out;      /* products that one of its neurons enters */
    int sum_length;   /* the largest fan_out among its sources */
    bool reads_input; /* and nothing else, so interval arithmetic is exact for it on a box */
    const int *order; /* its neurons, with those that share a list of taps together if possible */
    const rd_maximum *maxima; /* per neuron; null if it has none, or a checker is to follow */
} rd_layout;

typedef struct {
    rd_problem problem;
    rd_options options;
    const rd_kernels *kernels;
    const rd_stage *stages;
    const rd_question *question;
    const atomic_bool *stop; /* once set, it stays set */
    rd_layout *layout;
    int last, inputs, neurons, widest, widest_dense, largest_case;
    bool noisy; /* some noise is too large to be float64 rounding */
    bool has_curves;
    bool has_limits;              /* past which some stage overflows, or is not defined */
    bool compares;                /* delta is bounded: for a case that reads both, or on windows */
    bool limits_distances;        /* each case limits one output's d, as an epsilon does */
    bool always_tunes;            /* slopes and multipliers are optimised on every open box */
    double products;              /* that one point takes */
    const struct rd_sites *sites; /* null unless the passes run on windows */
    double *zeros;
    int *in_order; /* 0, 1, 2, ... */
} rd_model;

bool rd_model_init(rd_model *, rd_arena *, const rd_problem *, const rd_options *,
                   const atomic_bool *stop);

static inline double rd_bias(const rd_stage *stage, int quantity, int neuron) {
    if (quantity == RD_DELTA)
        return stage->bias[RD_B][neuron] - stage->bias[RD_A][neuron];
    return stage->bias[quantity][neuron];
}

static inline rd_range rd_root_range(const rd_model *model, int root, int input) {
    size_t at = (size_t)root * (size_t)model->inputs + (size_t)input;
    return (rd_range){model->problem.lower[at], model->problem.upper[at]};
}

static inline bool rd_is_whole(const rd_model *model, int input) {
    return model->problem.grid.is_whole && model->problem.grid.is_whole[input];
}

static inline int rd_case_size(const rd_question *question, int c) {
    return question->case_start[c + 1] - question->case_start[c];
}

/* RD_A or RD_B if a case reads that network alone, and else RD_DELTA. */
int rd_case_side(const rd_question *, int c);

/* The closing test, written so that a NaN fails it. */
static inline bool rd_is_open(double bound, double threshold) {
    return !(bound < threshold) && bound != -INFINITY;
}

/* ---- Stopping ----
 *
 * Work that grows with the networks looks at the stop flag after every RD_BATCH neurons, or
 * RD_BATCH_BYTES of memory, and leaves its result unfinished. The flag never clears, so whoever
 * draws a conclusion from such work need only look at it once, afterwards. */
enum { RD_BATCH = 1024, RD_BATCH_BYTES = 1 << 24 };

static inline bool rd_stopped(const rd_model *model) {
    return atomic_load_explicit(model->stop, memory_order_relaxed);
}

/* For the condition of a loop over neurons. */
static inline bool rd_stopped_at(const rd_model *model, int position) {
    return (position & (RD_BATCH - 1)) == 0 && rd_stopped(model);
}

static inline int rd_at_most(int count, int most) { return count < most ? count : most; }

/* The first `most` of the neurons that are `left`, for a kernel. */
static inline rd_slice rd_slice_of(const rd_model *model, const rd_term *term, const int *neurons,
                                   int left, int most) {
    return (rd_slice){term, neurons, rd_at_most(left, most), model->zeros};
}

/* A memset to 0 that a stop cuts short: gigabytes take seconds to touch for the first time. */
static inline void rd_clear(const rd_model *model, void *block, size_t bytes) {
    char *next = block;
    for (; bytes > RD_BATCH_BYTES; bytes -= RD_BATCH_BYTES, next += RD_BATCH_BYTES) {
        if (rd_stopped(model))
            return;
        memset(next, 0, RD_BATCH_BYTES);
    }
    memset(next, 0, bytes);
}

#endif
