/* A small linear program, by the dual simplex method. It gives hints, and nothing trusts them. */
#ifndef RD_SIMPLEX_H
#define RD_SIMPLEX_H

enum { RD_MOST_VARIABLES = 32, RD_MOST_CONSTRAINTS = 48 };

/* An affine function of the variables: its coefficients, and at RD_CONSTANT its value at 0. */
enum { RD_CONSTANT = RD_MOST_VARIABLES };
typedef double rd_affine[RD_MOST_VARIABLES + 1];

/* Maximise `objective` on the unit cube where no constraint is negative. The objective must peak
 * at the origin: none of its coefficients is positive. The rows past `count` are scratch. */
typedef struct {
    int variables, count;
    rd_affine objective, constraints[RD_MOST_CONSTRAINTS + RD_MOST_VARIABLES];
} rd_program;

/* Gives a multiplier per constraint and the best point, and uses up the program. Where no point
 * meets the constraints, the multipliers bring the objective down to `low`. */
void rd_maximise(rd_program *, double low, double *multipliers, double *point);

#endif
