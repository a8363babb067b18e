/* The backward pass for one row in float64, under any tuning, with the bound's gradient. */
#ifndef RD_SINGLE_ROW_H
#define RD_SINGLE_ROW_H

#include "passes/objective.h"
#include "passes/vectors.h"

/* The free parameters of one neuron's relaxation. Any values in range give a sound bound. */
typedef struct {
    float slope[2];      /* of an unstable ReLU's lower line in A and in B, from 0 to 1 */
    float from_delta[2]; /* the share of d's upper and lower bound that comes from delta alone */
    float multiplier[2]; /* of the constraint that a split puts on A's and B's sum, from 0 up */
} rd_tuning;

/* The coefficients that a neuron's relaxation gave to its three pieces, and the lines it used. */
typedef struct {
    double on_a, on_b, on_d; /* of f(z), of f(y), and of the bound on d from delta alone */
    rd_line a, b, d;
    int end;       /* which of d's bounds the row needs */
    double d_on_z; /* as in rd_shape */
} rd_piece;

/* The piece's bound on d from delta. */
static inline double rd_piece_d(const rd_piece *piece, double z, double delta) {
    return rd_line_at(piece->d, delta) + piece->d_on_z * z;
}

typedef struct {
    /* The caller sets these, once a backward pass has been over the box. */
    const rd_bounder *bounder;
    int top;                /* the stage where the row starts */
    rd_output_list outputs; /* and the neurons that it reads there */
    rd_shape *shapes;       /* for every neuron on the row's way that is not an identity */
    rd_tuning *tuning;      /* per neuron */

    /* What the last row was, and where it peaks. */
    rd_piece *pieces;
    rd_vectors coefficients;
    double *corner;

    rd_vectors values; /* of the relaxed networks */
} rd_row;

/* Check the arena for failure. */
rd_row rd_row_new(const rd_bounder *, rd_arena *);

/* The neurons of stage k that the row passes through. */
static inline const int *rd_row_neurons(const rd_row *row, int k, int *count) {
    const rd_layer *layer = &row->bounder->layers[k];
    *count = k == row->top ? row->outputs.count : layer->count;
    return k == row->top ? row->outputs.neurons : layer->live;
}

/* A sound bound on an objective, or NaN after a stop. */
double rd_single_row(rd_row *, rd_objective);

/* A neuron's sum in one network, or with a sign of -1 its negation. */
typedef struct {
    int stage, neuron, side, sign;
} rd_signed_sum;

/* The same for such a sum. Its stage must be `top`, and its neuron the only one of `outputs`. */
double rd_single_sum(rd_row *, rd_signed_sum);

/* Run the relaxed networks that the last row stood for at a point, into `values`. The bound is the
 * objective's value at `corner`, so the values there give its derivative in each parameter.
 * After a sum's row, the objective has no members. */
void rd_run_relaxed(rd_row *, rd_objective, const double *point);

#endif
