/* Soundness. Each end is a bound of single_row.c, which holds for any slopes, on ranges of earlier
 * stages that already hold. It includes the sum's own bias and noise. */
#include "tune/inner.h"

#include "passes/intervals.h"

/* A row costs its products, and this many for each neuron. All rows may cost a third of a second. */
static const double NEURON_COST = 32, MOST_COST = 3e7;

/* Pairing does little for a neuron whose delta is this share as wide as z. */
static const double UNRELATED_SHARE = 0.5;

static bool has_kink(const rd_bounder *b, int k, const rd_neuron *n, int side) {
    return b->model->stages[k].kind == RD_RELU && rd_straddles(n->sum[side]);
}

/* The slack of a related pair comes of delta's range, and that of any other of z's and y's. */
static bool is_unrelated(const rd_stage *stage, const rd_neuron *n) {
    return stage->shared || rd_width(n->sum[RD_DELTA]) > UNRELATED_SHARE * rd_width(n->sum[RD_A]);
}

bool rd_inner_tuning_pays(const rd_bounder *b) {
    const rd_model *model = b->model;
    double row_cost = model->products + NEURON_COST * model->neurons;
    int kinks = 0, unrelated = 0;
    for (int k = 1; k <= model->last; k++) {
        const rd_stage *stage = &model->stages[k];
        for (int p = 0; p < b->layers[k].bent && !model->layout[k].reads_input; p++) {
            const rd_neuron *n = &rd_neurons(b, k)[b->layers[k].live[p]];
            int own = has_kink(b, k, n, RD_A) + (!stage->shared && has_kink(b, k, n, RD_B));
            kinks += own;
            unrelated += is_unrelated(stage, n) ? own : 0;
        }
    }
    return 2 * unrelated > kinks && kinks * row_cost < MOST_COST;
}

static void narrow_neuron(rd_bounder *b, rd_tuner *t, int k, int i, rd_tuning *scratch) {
    bool shared = b->model->stages[k].shared;
    rd_neuron *n = &rd_neurons(b, k)[i];
    for (int side = RD_A; side <= (shared ? RD_A : RD_B); side++) {
        for (int sign = 1; sign >= -1 && has_kink(b, k, n, side); sign -= 2) {
            rd_range end = {-INFINITY, rd_tune_sum(t, (rd_signed_sum){k, i, side, sign}, scratch)};
            rd_narrow(&n->sum[side], sign > 0 ? end : rd_negate(end));
        }
    }
    if (shared)
        n->sum[RD_B] = n->sum[RD_A];
    rd_reconcile(n);
}

bool rd_tune_inner_ranges(rd_bounder *b, rd_tuner *t, rd_tuning *scratch) {
    for (int k = 1; k <= b->model->last; k++) {
        const rd_layer *layer = &b->layers[k];
        int count = b->model->layout[k].reads_input ? 0 : layer->bent;
        for (int p = 0; p < count && !rd_must_stop(b); p++)
            narrow_neuron(b, t, k, layer->live[p], scratch);
        if (!rd_accept_stage(b, k))
            return false;
    }
    return true;
}
