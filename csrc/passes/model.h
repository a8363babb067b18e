/* A problem, with what the passes derive from it once. All threads read it and none writes. */
#ifndef RD_MODEL_H
#define RD_MODEL_H

#include "kernels/kernels.h"
#include "support/memory.h"

/* With this many free inputs or fewer, halving them beats anything costlier. */
enum { RD_FEW_INPUTS = 8 };

typedef struct {
    int first;        /* the index of its first neuron among all stages' neurons */
    int fan_in;       /* products in one of its sums */
    int fan_out;      /* products that one of its neurons enters */
    int sum_length;   /* the largest fan_out among its sources */
    bool reads_input; /* and nothing else, so interval arithmetic is exact for it */
} rd_layout;

typedef struct {
    rd_problem problem;
    rd_options options;
    const rd_kernels *kernels;
    const rd_stage *stages;
    const rd_question *question;
    rd_layout *layout;
    int last, inputs, neurons, widest, widest_dense, largest_case;
    bool noisy;        /* some noise is too large to be float64 rounding */
    bool always_tunes; /* slopes and multipliers are optimised on every open box */
    double *zeros;
    int *in_order; /* 0, 1, 2, ... */
} rd_model;

bool rd_model_init(rd_model *, rd_arena *, const rd_problem *, const rd_options *);

static inline rd_slice rd_slice_of(const rd_model *model, const rd_term *term, const int *neurons,
                                   int count) {
    return (rd_slice){term, neurons, count, model->zeros};
}

static inline double rd_bias(const rd_stage *stage, int quantity, int neuron) {
    if (quantity == RD_DELTA)
        return stage->bias[RD_B][neuron] - stage->bias[RD_A][neuron];
    return stage->bias[quantity][neuron];
}

static inline int rd_case_size(const rd_question *question, int c) {
    return question->case_start[c + 1] - question->case_start[c];
}

#endif
