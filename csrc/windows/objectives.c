#include "windows/objectives.h"

#include <stdlib.h>

#include "passes/cases.h"
#include "windows/rows.h"

typedef struct {
    const rd_objective *objectives;
    int count;
    double *bounds;
} objective_task;

static float *slopes_of(const rd_workspace *w, int bundle) {
    return w->slopes + (size_t)bundle * RD_LANES * (size_t)w->model->inputs;
}

static void seed(rd_lanes *rows, int lane, int output, int part, double coefficient) {
    const rd_model *model = rows->workspace->model;
    if (part == RD_CHANGE && model->stages[model->last].shared)
        return;
    rd_slot *slot = rd_coefficients_of(rows, model->last, output, part);
    if (slot)
        slot->lane[lane] += coefficient;
}

static void bound_bundle(rd_workspace *w, rd_hand *hand, int bundle, const void *context) {
    const objective_task *t = context;
    const rd_question *question = w->model->question;
    int first = bundle * RD_LANES,
        count = t->count - first < RD_LANES ? t->count - first : RD_LANES;
    rd_lanes rows = {w, hand, RD_DELTA, {0}, slopes_of(w, bundle)};
    memset(rows.slopes, 0, (size_t)w->model->inputs * RD_LANES * sizeof(float));
    for (int lane = 0; lane < count; lane++) {
        RD_EACH_ENTRY(question, t->objectives[first + lane], m, e) {
            double weight = t->objectives[first + lane].weights[m];
            seed(&rows, lane, question->output[e], RD_OWN, weight * question->on_a[e]);
            seed(&rows, lane, question->output[e], RD_CHANGE, weight * question->on_delta[e]);
        }
    }
    rd_finish_rows(&rows, w->model->last);
    memcpy(t->bounds + first, rows.bounds, (size_t)count * sizeof(double));
}

static void bound_objectives(rd_bounder *b, const rd_objective *objectives, int count,
                             double *bounds) {
    rd_workspace *w = b->windows;
    int bundles = (count + RD_LANES - 1) / RD_LANES;
    for (int r = 0; r < count; r++)
        bounds[r] = NAN;
    rd_share(w, 0, bundles, bundles * w->model->products, bound_bundle,
             &(objective_task){objectives, count, bounds});
}

/* Without lasting generators there are no votes, and the row's own slopes stand in for them. */
static void describe(rd_bounder *b, const rd_objective *objectives, int count, int which) {
    (void)objectives, (void)count;
    const float *slopes = slopes_of(b->windows, which / RD_LANES) + which % RD_LANES;
    for (int i = 0; i < b->model->inputs && !rd_must_stop(b); i++) {
        b->corner[i] = slopes[i * RD_LANES] > 0 ? b->box[i].hi : b->box[i].lo;
        if (!b->windows->lasting)
            b->scores[i] = fabs(slopes[i * RD_LANES]);
    }
}

static int largest_first(const void *first, const void *second) {
    double x = *(const double *)first, y = *(const double *)second;
    return (x < y) - (x > y);
}

/* Raise the thresholds until only about `most` cases are open. Returns whether any had to rise. */
static bool keep_worst_open(const rd_bounder *b, double most, double *thresholds) {
    int cases = b->model->question->case_count, open = 0;
    for (int c = 0; c < cases; c++) {
        if (rd_case_is_open(b, c))
            thresholds[open++] = b->bounds[c];
    }
    if (open <= most)
        return false;
    qsort(thresholds, (size_t)open, sizeof *thresholds, largest_first);
    double least = thresholds[(int)most];
    for (int c = 0; c < cases; c++)
        thresholds[c] = fmax(b->thresholds[c], least);
    return true;
}

/* A bundle of rows costs at most about the network's products. */
bool rd_bound_worst_cases(rd_workspace *w) {
    static const rd_objective_bounder by_rows = {bound_objectives, describe};
    rd_bounder *b = w->bounder;
    const double *thresholds = b->thresholds;
    double most = fmax(RD_LANES * w->budget / w->model->products, RD_BLOCK_ROWS);
    bool shares_rows = w->model->largest_case > 1 && !w->model->limits_distances;
    bool leaves_some = !shares_rows && keep_worst_open(b, most, w->thresholds);
    b->thresholds = leaves_some ? w->thresholds : thresholds;
    rd_bound_cases(b, &by_rows);
    b->thresholds = thresholds;
    return leaves_some;
}
