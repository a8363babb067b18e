/* Optimised slopes and Lagrange multipliers for one case at a time. */
#ifndef RD_TUNING_H
#define RD_TUNING_H

#include "passes/bounder.h"

/* The free parameters of one neuron's relaxation. Any values in range give a sound bound. */
struct rd_tuning {
    float slope[2];      /* of an unstable ReLU's lower line in A and in B, from 0 to 1 */
    float from_delta[2]; /* the share of d's upper and lower bound that comes from delta alone */
    float multiplier[2]; /* of the constraint that a split puts on A's and B's sum, from 0 up */
};

/* A node keeps one per neuron, then one per member of its case, for that member's multiplier. */
static inline size_t rd_tuning_bytes(const rd_model *model) {
    return (size_t)(model->neurons + model->largest_case) * sizeof(rd_tuning);
}

/* Improve the bound of one open case, stopping once it is below the threshold. Sets `corner` and
 * `slack` for it, and records the hints if they close it. */
void rd_tune(rd_bounder *, rd_node *, int c, double threshold);

#endif
