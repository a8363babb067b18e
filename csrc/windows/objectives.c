#include "windows/objectives.h"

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

const rd_objective_bounder rd_by_windows = {bound_objectives, describe};
