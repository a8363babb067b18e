/* The backward pass for one row in float64, under any tuning, with the bound's gradient. */
#ifndef RD_SINGLE_ROW_H
#define RD_SINGLE_ROW_H

#include "passes/objective.h"
#include "tune/tuning.h"

/* The coefficients that a neuron's relaxation gave to its three pieces, and the lines it used. */
typedef struct {
    double on_a, on_b, on_d; /* of f(z), of f(y), and of the bound on d from delta alone */
    rd_line a, b, d;
    int end; /* which of d's bounds the row needs */
} rd_piece;

typedef struct {
    const rd_shape *shapes; /* for every neuron that is not an identity */
    const rd_tuning *tuning;
    rd_piece *pieces;
} rd_relaxation;

/* A sound bound on an objective. Leaves the row in `coefficients`, and its peak in `corner`. */
double rd_single_row(rd_bounder *, rd_relaxation, rd_objective);

/* Run the relaxed networks that the last row stood for at its corner, into `values`. The bound is
 * the objective's value there, so these values give its derivative in each parameter. */
void rd_run_relaxed(rd_bounder *, rd_relaxation);

#endif
