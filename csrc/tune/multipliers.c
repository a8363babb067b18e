/* With its lines held fixed, the relaxed pair is affine in the inputs, and so the best multipliers
 * are the duals of a linear program. Once no neuron is unstable, that program is the exact problem.
 * Descent cannot take its place: the sums of a neuron in A and in B are almost parallel, so a box
 * that fixes them on opposite sides needs two large multipliers that all but cancel.
 *
 * Any multipliers that are not negative give a sound bound, so nothing here is trusted. */
#include "tune/multipliers.h"

/* Which rows of the program are which: the fixed sums, then the members, then the faces. */
typedef struct {
    int sums[RD_MOST_CONSTRAINTS], fixed, members;
} constraints;

/* Each is twice a neuron's index, plus its network. Any past the most are left as they are. */
static int list_fixed_sums(const rd_bounder *b, int *sums) {
    int count = 0;
    for (int index = 0; index < b->model->neurons; index++) {
        for (int side = RD_A; side <= RD_B && count < RD_MOST_CONSTRAINTS; side++) {
            if (b->phase[side][index])
                sums[count++] = 2 * index + side;
        }
    }
    return count;
}

/* Where a case holds, none of its members is negative. Soft ones are no linear constraints. */
static int count_members(const rd_question *question, rd_objective objective, int used) {
    for (int m = 0; m < objective.count; m++) {
        if (question->member_is_soft[objective.first + m])
            return 0;
    }
    return objective.count > 1 ? rd_at_most(objective.count, RD_MOST_CONSTRAINTS - used) : 0;
}

/* How many halfspaces join the constraints, after `used` others. Their multipliers are not kept, as
 * the row finds them again. */
static int count_faces(const rd_bounder *b, int used) {
    int count = 0;
    for (int g = 0; b->is_cut && g < b->polytope->group_count; g++)
        count += b->polytope->groups[g].face_count;
    return rd_at_most(count, RD_MOST_CONSTRAINTS - used);
}

/* Put into one column the values that the objective and the constraints take at a corner. */
static void measure(rd_row *relaxed, rd_objective objective, const double *corner,
                    const constraints *c, rd_program *p, int column) {
    const rd_bounder *b = relaxed->bounder;
    const rd_question *question = b->model->question;
    const rd_vectors *v = &relaxed->values;
    int top = b->model->layout[b->model->last].first;
    rd_run_relaxed(relaxed, objective, corner);
    p->objective[column] = 0;
    for (int m = 0; m < objective.count; m++) {
        int row = question->member_row[objective.first + m];
        double value = rd_row_value(question, row, v->a + top, v->d + top);
        p->objective[column] += objective.weights[m] * value;
        if (m < c->members)
            p->constraints[c->fixed + m][column] = value;
    }
    for (int r = 0; r < c->fixed; r++) {
        int index = c->sums[r] / 2, side = c->sums[r] % 2;
        double sum = v->z[index] + (side == RD_B ? v->delta[index] : 0);
        p->constraints[r][column] = b->phase[side][index] * sum;
    }
    for (int first = c->fixed + c->members, r = first; r < p->count; r++) {
        p->constraints[r][column] = rd_halfspace_at(&b->model->problem.halfspaces,
                                                    b->polytope->faces[r - first].row, corner);
    }
}

/* Turn a row's values at the inputs' upper ends into slopes. A mirrored input runs downwards. */
static void to_slopes(double *row, int variables, const bool *mirrored) {
    double origin = row[RD_CONSTANT];
    for (int j = 0; j < variables; j++) {
        row[j] -= origin;
        if (mirrored[j]) {
            row[RD_CONSTANT] += row[j];
            row[j] = -row[j];
        }
    }
}

/* A member's multiplier joins its weight, and everything is scaled until those add up to 1. They
 * are float32 values, which is how a proof records them. */
static void adopt(rd_row *row, const constraints *c, const double *multipliers, double *weights,
                  int count) {
    double total = 0;
    for (int m = 0; m < count; m++) {
        weights[m] += m < c->members ? fmin(fmax(multipliers[c->fixed + m], 0), FLT_MAX) : 0;
        total += weights[m];
    }
    for (int m = 0; m < count; m++)
        weights[m] = (float)(weights[m] / total);
    for (int r = 0; r < c->fixed; r++) {
        row->tuning[c->sums[r] / 2].multiplier[c->sums[r] % 2] =
            (float)fmin(fmax(multipliers[r] / total, 0), FLT_MAX);
    }
}

void rd_solve_multipliers(rd_row *row, rd_objective objective, double low, double *weights,
                          double *point) {
    const rd_bounder *b = row->bounder;
    int inputs = b->model->inputs;
    constraints c;
    rd_program p;
    p.variables = inputs;
    c.fixed = list_fixed_sums(b, c.sums);
    c.members = count_members(b->model->question, objective, c.fixed);
    p.count = c.fixed + c.members + count_faces(b, c.fixed + c.members);
    bool mirrored[RD_MOST_VARIABLES];
    double corner[RD_MOST_VARIABLES] = {0};
    for (int i = 0; i < inputs; i++)
        corner[i] = b->box[i].lo;
    measure(row, objective, corner, &c, &p, RD_CONSTANT);
    for (int i = 0; i < inputs; i++) {
        corner[i] = b->box[i].hi;
        measure(row, objective, corner, &c, &p, i);
        corner[i] = b->box[i].lo;
        mirrored[i] = p.objective[i] > p.objective[RD_CONSTANT];
    }
    to_slopes(p.objective, inputs, mirrored);
    for (int r = 0; r < p.count; r++)
        to_slopes(p.constraints[r], inputs, mirrored);

    double multipliers[RD_MOST_CONSTRAINTS];
    rd_maximise(&p, low, multipliers, point);
    adopt(row, &c, multipliers, weights, objective.count);
    for (int i = 0; i < inputs; i++) {
        double share = mirrored[i] ? 1 - point[i] : point[i];
        rd_range x = b->box[i];
        point[i] = rd_clamp((1 - share) * x.lo + share * x.hi, x);
    }
}
