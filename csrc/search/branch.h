/* The choice of a split. It affects speed only: both sides of any decision are searched. */
#ifndef RD_BRANCH_H
#define RD_BRANCH_H

#include "search/prover.h"

/* One network's gradient as an interval per neuron. */
typedef struct {
    double *centre, *radius;
} rd_gradient;

typedef struct {
    const rd_prover *prover;

    /* For the forward method's rule alone. */
    rd_gradient gradients[2];
    double *scores; /* per input */
} rd_brancher;

/* Check the arena for failure. */
rd_brancher rd_brancher_new(const rd_prover *, rd_arena *);

/* No decision if the box is not to be split, one that halves it, or two that cut it in four. */
typedef struct {
    int count;
    uint32_t decisions[2];
} rd_cut;

/* For the node that the prover has just bounded. */
rd_cut rd_choose_cut(rd_brancher *, const rd_node *);

#endif
