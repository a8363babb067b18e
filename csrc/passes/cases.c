#include "passes/cases.h"

static void bound_objectives(rd_bounder *b, const rd_objective_bounder *pass,
                             const rd_objective *objectives, int count, double *bounds) {
    pass->bound(b, objectives, count, bounds);
    for (int r = 0; r < count; r++) {
        double bound = bounds[r] + rd_objective_constant(b, objectives[r]);
        bounds[r] = rd_above(bound, fabs(bound));
    }
}

/* List in `pending` one member for each distinct row of the open cases that have several. */
static int list_members(rd_bounder *b) {
    const rd_question *question = b->model->question;
    int count = 0;
    for (int row = 0; row < question->row_count; row++)
        b->row_bounds[row] = NAN;
    for (int c = 0; c < question->case_count; c++) {
        if (rd_case_size(question, c) == 1 || !rd_case_is_open(b, c))
            continue;
        for (int m = question->case_start[c]; m < question->case_start[c + 1]; m++) {
            if (isnan(b->row_bounds[question->member_row[m]]))
                b->pending[count++] = m;
            b->row_bounds[question->member_row[m]] = INFINITY;
        }
    }
    return count;
}

/* -log(sum(exp(-g))) rises with each soft row g, so their bounds give one for it. Leaving a row out
 * only raises it. The sum is at least 1, and the margin is far above the formula's rounding. */
static double soft_bound(const rd_bounder *b, int c) {
    const rd_question *question = b->model->question;
    int first = question->case_start[c], end = question->case_start[c + 1];
    double least = INFINITY, total = 0;
    for (int m = first; m < end; m++) {
        if (question->member_is_soft[m])
            rd_improve(&least, b->row_bounds[question->member_row[m]]);
    }
    for (int m = first; m < end && least < INFINITY; m++) {
        double bound = b->row_bounds[question->member_row[m]];
        total += question->member_is_soft[m] && isfinite(bound) ? exp(least - bound) : 0;
    }
    return least - log(total) + (fabs(least) + end - first) * 0x1p-40;
}

/* A case's value is at most each of its rows, and cases share rows, so those are tried first. */
static void bound_by_members(rd_bounder *b, const rd_objective_bounder *pass) {
    static const double one = 1;
    const rd_question *question = b->model->question;
    int total = list_members(b);
    for (int first = 0; first < total && !rd_must_stop(b); first += RD_BLOCK_ROWS) {
        rd_objective objectives[RD_BLOCK_ROWS];
        double bounds[RD_BLOCK_ROWS];
        int count = rd_at_most(total - first, RD_BLOCK_ROWS);
        for (int r = 0; r < count; r++)
            objectives[r] = (rd_objective){b->pending[first + r], 1, &one};
        bound_objectives(b, pass, objectives, count, bounds);
        for (int r = 0; r < count; r++)
            b->row_bounds[question->member_row[objectives[r].first]] = bounds[r];
    }
    for (int c = 0; c < question->case_count; c++) {
        int end = question->case_start[c + 1];
        for (int m = question->case_start[c]; m < end && rd_case_is_open(b, c); m++)
            rd_improve(&b->bounds[c], b->row_bounds[question->member_row[m]]);
        if (rd_case_is_open(b, c))
            rd_improve(&b->bounds[c], soft_bound(b, c));
    }
}

/* An open case outranks a closed one, and then the larger bound does. */
static bool is_worse(const rd_bounder *b, int c, int than) {
    if (than < 0)
        return true;
    bool open = rd_case_is_open(b, c);
    if (open != rd_case_is_open(b, than))
        return open;
    return b->bounds[c] > b->bounds[than];
}

void rd_bound_cases(rd_bounder *b, const rd_objective_bounder *pass) {
    const rd_question *question = b->model->question;
    if (b->model->largest_case > 1)
        bound_by_members(b, pass);
    int total = 0;
    for (int c = 0; c < question->case_count; c++) {
        if (rd_case_is_open(b, c))
            b->pending[total++] = c;
    }
    b->worst = -1;
    for (int first = 0; first < total && !rd_must_stop(b); first += RD_BLOCK_ROWS) {
        rd_objective objectives[RD_BLOCK_ROWS];
        double bounds[RD_BLOCK_ROWS];
        const int *cases = b->pending + first;
        int count = rd_at_most(total - first, RD_BLOCK_ROWS), worst_row = -1;
        for (int r = 0; r < count; r++)
            objectives[r] = rd_objective_of_case(question, cases[r]);
        bound_objectives(b, pass, objectives, count, bounds);
        for (int r = 0; r < count; r++) {
            rd_improve(&b->bounds[cases[r]], bounds[r]);
            if (is_worse(b, cases[r], b->worst)) {
                b->worst = cases[r];
                worst_row = r;
            }
        }
        bool matters = b->wants_corner || rd_case_is_open(b, b->worst);
        if (worst_row >= 0 && matters && pass->describe)
            pass->describe(b, objectives, count, worst_row);
    }
}
