/* The larger of two outputs, which is what a MaxPool is made of.
 *
 * It arrives as u + relu(v - u), and is bounded as that too. But a ReLU's relaxation lets the
 * difference reach twice as far as either member's, and a tree of them compounds that. */
#ifndef RD_MAXIMUM_H
#define RD_MAXIMUM_H

#include "relax/neuron.h"
#include "support/memory.h"

/* Neurons are counted over all stages. `gain` is the ReLU, or 0 if this neuron is no maximum. */
typedef struct {
    int members[2], gain;
    rd_kind kinds[2];
} rd_larger;

/* The networks may pool different neurons, as when only one of them clips before. */
typedef struct {
    rd_larger in[2];
    bool is_paired; /* it is a maximum of the same neurons in both */
} rd_maximum;

/* One for each neuron of stage k. Null if none is a maximum, or memory runs out. */
const rd_maximum *rd_find_maxima(rd_arena *, const rd_stage *stages, int k);

/* Whether the members bound one of its three sums before noise, and that range. */
bool rd_maximum_range(const rd_maximum *, const rd_neuron *neurons, int quantity, rd_range *sum);

/* Whether its d is better taken as a constant range than passed back through the gain. */
bool rd_maximum_is_flat(const rd_maximum *, const rd_neuron *neurons, const rd_neuron *own);

#endif
