/* With its lines held fixed, the relaxed pair is affine in the inputs, and so the best multipliers
 * are the duals of a linear program. Once no neuron is unstable, that program is the exact problem.
 * Descent cannot take its place: the sums of a neuron in A and in B are almost parallel, so a box
 * that fixes them on opposite sides needs two large multipliers that all but cancel.
 *
 * Any multipliers that are not negative give a sound bound, so nothing here is trusted. */
#include "tune/multipliers.h"

#include "support/simplex.h"

_Static_assert((int)RD_FEW_INPUTS <= (int)RD_MOST_VARIABLES, "each input is a variable");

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

/* How many halfspaces join the constraints, after `used` others. Their multipliers are not kept, as
 * the row finds them again. */
static int count_faces(const rd_bounder *b, int used) {
    int count = 0;
    for (int g = 0; b->is_cut && g < b->polytope->group_count; g++)
        count += b->polytope->groups[g].face_count;
    return rd_at_most(count, RD_MOST_CONSTRAINTS - used);
}

/* Put into one column the values that the objective and the constraints take at a corner. */
static void measure(rd_row *relaxed, rd_objective objective, const double *corner, const int *sums,
                    int fixed, rd_program *p, int column) {
    const rd_bounder *b = relaxed->bounder;
    const rd_question *question = b->model->question;
    const rd_vectors *v = &relaxed->values;
    int top = b->model->layout[b->model->last].first;
    rd_run_relaxed(relaxed, objective, corner);
    p->objective[column] = 0;
    for (int m = 0; m < objective.count; m++) {
        int row = question->member_row[objective.first + m];
        p->objective[column] +=
            objective.weights[m] * rd_row_value(question, row, v->a + top, v->d + top);
    }
    for (int r = 0; r < fixed; r++) {
        int index = sums[r] / 2, side = sums[r] % 2;
        double sum = v->z[index] + (side == RD_B ? v->delta[index] : 0);
        p->constraints[r][column] = b->phase[side][index] * sum;
    }
    for (int r = fixed; r < p->count; r++) {
        p->constraints[r][column] = rd_halfspace_at(&b->model->problem.halfspaces,
                                                    b->polytope->faces[r - fixed].row, corner);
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

void rd_solve_multipliers(rd_row *row, rd_objective objective, double low, double *point) {
    const rd_bounder *b = row->bounder;
    int sums[RD_MOST_CONSTRAINTS], inputs = b->model->inputs;
    rd_program p;
    p.variables = inputs;
    int fixed = list_fixed_sums(b, sums);
    p.count = fixed + count_faces(b, fixed);
    bool mirrored[RD_MOST_VARIABLES];
    double corner[RD_MOST_VARIABLES] = {0};
    for (int i = 0; i < inputs; i++)
        corner[i] = b->box[i].lo;
    measure(row, objective, corner, sums, fixed, &p, RD_CONSTANT);
    for (int i = 0; i < inputs; i++) {
        corner[i] = b->box[i].hi;
        measure(row, objective, corner, sums, fixed, &p, i);
        corner[i] = b->box[i].lo;
        mirrored[i] = p.objective[i] > p.objective[RD_CONSTANT];
    }
    to_slopes(p.objective, inputs, mirrored);
    for (int r = 0; r < p.count; r++)
        to_slopes(p.constraints[r], inputs, mirrored);

    double multipliers[RD_MOST_CONSTRAINTS];
    rd_maximise(&p, low, multipliers, point);
    for (int r = 0; r < fixed; r++)
        row->tuning[sums[r] / 2].multiplier[sums[r] % 2] =
            (float)fmin(fmax(multipliers[r], 0), FLT_MAX);
    for (int i = 0; i < inputs; i++) {
        double share = mirrored[i] ? 1 - point[i] : point[i];
        rd_range x = b->box[i];
        point[i] = rd_clamp((1 - share) * x.lo + share * x.hi, x);
    }
}
