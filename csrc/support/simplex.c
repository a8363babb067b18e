/* The program is kept as a dictionary: each row gives one quantity that may not be negative in
 * terms of the columns' quantities, which stand at 0. Quantities are numbered with the constraints
 * first, then each variable's distance from 1, then the variables themselves. */
#include "support/simplex.h"

#include <math.h>
#include <string.h>

/* Each row starts with a size of 1, so these are relative. */
static const double LEAST_VIOLATION = 1e-12, LEAST_PIVOT = 1e-11;

typedef struct {
    rd_program *program;
    int rows, in_row[RD_MOST_CONSTRAINTS + RD_MOST_VARIABLES], in_column[RD_MOST_VARIABLES];
} dictionary;

static double normalise(double *row, int variables) {
    double size = fabs(row[RD_CONSTANT]);
    for (int j = 0; j < variables; j++)
        size += fabs(row[j]);
    size = size > 0 ? size : 1;
    for (int j = 0; j < variables; j++)
        row[j] /= size;
    row[RD_CONSTANT] /= size;
    return size;
}

static int most_violated(const dictionary *d) {
    int worst = -1;
    double least = -LEAST_VIOLATION;
    for (int r = 0; r < d->rows; r++) {
        double value = d->program->constraints[r][RD_CONSTANT];
        if (value < least) {
            least = value;
            worst = r;
        }
    }
    return worst;
}

/* The column that mends a row at the least cost to the objective, or -1 if none does. */
static int cheapest_column(const rd_program *p, const double *row) {
    int best = -1;
    for (int j = 0; j < p->variables; j++) {
        if (row[j] > LEAST_PIVOT &&
            (best < 0 || p->objective[j] * row[best] > p->objective[best] * row[j]))
            best = j;
    }
    return best;
}

static void substitute(double *into, int variables, int column, const double *definition) {
    double factor = into[column];
    into[column] = 0;
    for (int j = 0; j < variables; j++)
        into[j] += factor * definition[j];
    into[RD_CONSTANT] += factor * definition[RD_CONSTANT];
}

static void pivot(dictionary *d, int r, int column) {
    rd_program *p = d->program;
    double *row = p->constraints[r], factor = -1 / row[column];
    row[column] = -1;
    for (int j = 0; j < p->variables; j++)
        row[j] *= factor;
    row[RD_CONSTANT] *= factor;
    substitute(p->objective, p->variables, column, row);
    for (int other = 0; other < d->rows; other++) {
        if (other != r)
            substitute(p->constraints[other], p->variables, column, row);
    }
    int entering = d->in_column[column];
    d->in_column[column] = d->in_row[r];
    d->in_row[r] = entering;
}

void rd_maximise(rd_program *p, double low, double *multipliers, double *point) {
    dictionary d = {.program = p, .rows = p->count + p->variables};
    double sizes[RD_MOST_CONSTRAINTS];
    for (int r = 0; r < p->count; r++) {
        sizes[r] = normalise(p->constraints[r], p->variables);
        multipliers[r] = 0;
    }
    for (int j = 0; j < p->variables; j++) {
        double *row = memset(p->constraints[p->count + j], 0, sizeof(rd_affine));
        row[RD_CONSTANT] = 1;
        row[j] = -1;
        d.in_column[j] = d.rows + j;
        point[j] = 0;
    }
    for (int r = 0; r < d.rows; r++)
        d.in_row[r] = r;

    for (int step = 0; step < 2 * d.rows; step++) {
        int r = most_violated(&d);
        if (r < 0)
            break;
        const double *row = p->constraints[r];
        int column = cheapest_column(p, row);
        if (column >= 0) {
            pivot(&d, r, column);
            continue;
        }
        /* The row is negative everywhere, so any multiple of it may join the objective. */
        double multiple = fmax((low - p->objective[RD_CONSTANT]) / row[RD_CONSTANT], 0);
        for (int j = 0; j < p->variables; j++)
            p->objective[j] += multiple * row[j];
        if (d.in_row[r] < p->count)
            multipliers[d.in_row[r]] = multiple / sizes[d.in_row[r]];
        break;
    }

    for (int j = 0; j < p->variables; j++) {
        if (d.in_column[j] < p->count)
            multipliers[d.in_column[j]] = -p->objective[j] / sizes[d.in_column[j]];
    }
    for (int r = 0; r < d.rows; r++) {
        if (d.in_row[r] >= d.rows)
            point[d.in_row[r] - d.rows] = fmin(fmax(p->constraints[r][RD_CONSTANT], 0), 1);
    }
}
