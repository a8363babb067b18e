/* The backward pass on windows: a bundle of rows visits only the sites of its receptive field.
 * It takes the steps of substitute.c on the same planes, so planes.c has the argument for both. */
#ifndef RD_ROWS_H
#define RD_ROWS_H

#include "windows/workspace.h"

typedef struct {
    rd_workspace *workspace;
    rd_hand *hand;
    int pass;                /* RD_A or RD_B: through that network alone. RD_DELTA: through both. */
    double bounds[RD_LANES]; /* the constants; in the end, each row's upper bound */
    float *slopes;           /* where the coefficients of the inputs are added, or null */
} rd_lanes;

/* Write the planes and the wiring of the stage at hand, once its ranges are final. */
void rd_prepare_rows(rd_workspace *);

/* The coefficients of one output of a neuron of stage k, or null if it is dead or memory ran out.
 */
rd_slot *rd_coefficients_of(rd_lanes *, int k, int neuron, int part);

/* Add coefficients of some of stage k's sums, less bias and noise, to those of their sources. The
 * neurons are of one site, and `on` has a slot for each. Either part may be null. */
void rd_push_sums(rd_lanes *, int k, const int *neurons, int count, rd_slot *const on[2]);

/* Finish the rows, from coefficients of the outputs of stages up to `top`. */
void rd_finish_rows(rd_lanes *, int top);

#endif
