/* Interval arithmetic through one stage, and the bound on its noise. */
#ifndef RD_INTERVALS_H
#define RD_INTERVALS_H

#include "passes/bounder.h"

/* Narrow the listed neurons' ranges, and renew their masses and noise. */
void rd_intervals(rd_bounder *, int k, const int *neurons, int count);

/* Narrow one of a neuron's ranges, given the range of that sum before noise. */
void rd_learn(rd_bounder *, int k, int i, int quantity, rd_range exact);

/* If a neuron is the larger of two others, narrow it by theirs. Its masses must be known. */
void rd_learn_maximum(rd_bounder *, int k, int i);

/* Narrow each of a neuron's ranges by the other two, since y = z + delta. */
static inline void rd_reconcile(rd_neuron *n) {
    rd_range z = n->sum[RD_A], y = n->sum[RD_B], delta = n->sum[RD_DELTA];
    rd_narrow(&n->sum[RD_B], rd_add(z, delta));
    rd_narrow(&n->sum[RD_DELTA], rd_subtract(y, z));
    rd_narrow(&n->sum[RD_A], rd_subtract(y, delta));
}

static inline bool rd_has_noise(const rd_stage *stage) {
    return stage->noise[RD_A].absolute || stage->noise[RD_B].absolute;
}

#endif
