/* A case of the question as one linear function of the outputs, by Lagrange multipliers. */
#ifndef RD_OBJECTIVE_H
#define RD_OBJECTIVE_H

#include "passes/bounder.h"

/* Some consecutive members of a case, with multipliers that are not negative. */
typedef struct {
    int first, count;
    const double *weights;
} rd_objective;

static inline rd_objective rd_objective_of_case(const rd_question *question, int c) {
    int first = question->case_start[c];
    return (rd_objective){first, rd_case_size(question, c), question->member_weight + first};
}

/* A loop over the entries `e` of an objective's rows, each with the place `m` of its member. */
#define RD_EACH_ENTRY(question, objective, m, e)                                                   \
    for (int m = 0; m < (objective).count; m++)                                                    \
        for (int row_ = (question)->member_row[(objective).first + m],                             \
                 e = (question)->row_start[row_];                                                  \
             e < (question)->row_start[row_ + 1]; e++)

/* List the live outputs that the objectives read, and those whose sign the path fixes. A pass takes
 * only these back through the last stage, so that a case costs the same among many outputs as
 * among few. */
void rd_list_outputs(const rd_bounder *, const rd_objective *, int count, rd_output_list *);

/* Write the objective's coefficients of the last stage's a and d, for the listed outputs. The
 * arrays have an entry for every output, and the others are left with no meaning. */
void rd_objective_coefficients(const rd_model *, rd_objective, const int *outputs, int count,
                               double *on_a, double *on_d);

/* The constant that goes with those coefficients on the box at hand, their rounding included.
 * With it the function is at least a single member's row, if its multiplier is 1; and for any
 * multipliers, it is not negative at an input where the case's value is not negative. */
double rd_objective_constant(const rd_bounder *, rd_objective);

/* A row's value, given the last stage's a and d. */
double rd_row_value(const rd_question *, int row, const double *a, const double *d);

#endif
