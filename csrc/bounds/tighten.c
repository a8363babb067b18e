#include "bounds/tighten.h"

#include <string.h>

#include "bounds/intervals.h"
#include "bounds/planes.h"
#include "bounds/substitute.h"

/* y gets a pass of its own where delta is at least this share as wide as z. */
static const double OWN_PASS_SHARE = 0.1;

/* Interval arithmetic alone lets the ranges of stable neurons grow with every layer, and the
 * allowance for rounding with them. A fresh pass gives them rows at one stage in this many. */
enum { STABLE_PERIOD = 4 };

static bool is_unstable(rd_kind kind, const rd_neuron *n) {
    return rd_bends(kind, n->sum[RD_A]) || rd_bends(kind, n->sum[RD_B]);
}

static bool deserves_own_pass(const rd_neuron *n) {
    return !(rd_width(n->sum[RD_DELTA]) < OWN_PASS_SHARE * rd_width(n->sum[RD_A]));
}

/* List in `chosen` the neurons that get rows for a quantity: the unstable ones, or all that live. */
static int choose(rd_bounder *b, int k, int quantity, bool all) {
    const rd_stage *stage = &b->model->stages[k];
    const rd_layer *layer = &b->layers[k];
    const rd_neuron *neurons = rd_neurons(b, k);
    int count = 0;
    for (int p = 0; p < layer->count; p++) {
        const rd_neuron *n = &neurons[layer->live[p]];
        bool wanted = all ? !rd_is_dead(stage->kind, n)
                      : quantity == RD_B ? rd_bends(stage->kind, n->sum[RD_B])
                                         : is_unstable(stage->kind, n);
        b->chosen[count] = layer->live[p];
        count += wanted && (quantity != RD_B || deserves_own_pass(n));
    }
    return count;
}

/* An unstable neuron votes for each input by that input's share of its width. */
static double vote_weight(rd_bounder *b, int k, const rd_neuron *n) {
    if (!is_unstable(b->model->stages[k].kind, n))
        return 0;
    double width = rd_width(n->sum[RD_A]);
    b->blur = fmax(b->blur, rd_product_error(b, k) * n->mass[RD_A] / width);
    return width > 0x1p-100 ? 1 / width : 0;
}

static void vote_by_rows(rd_bounder *b, int k, const rd_rows *rows, const int *neurons, int count) {
    memset(b->seeds, 0, (size_t)rows->rows * b->kernels->size);
    for (int p = 0; p < count; p++) {
        double weight = vote_weight(b, k, &rd_neurons(b, k)[neurons[p]]) / 2;
        rd_store(b, b->seeds, 2 * (size_t)p, weight);
        rd_store(b, b->seeds, 2 * (size_t)p + 1, weight);
    }
    b->kernels->score(b->scores, b->layers[0].block[0], rows->rows, b->seeds, b->model->inputs);
}

static void vote_by_weights(rd_bounder *b, int k) {
    const rd_stage *stage = &b->model->stages[k];
    int count = choose(b, k, RD_A, false);
    for (int p = 0; p < count; p++) {
        double weight = vote_weight(b, k, &rd_neurons(b, k)[b->chosen[p]]);
        for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
            rd_weights w = rd_weights_of(term, b->chosen[p], b->model->zeros);
            for (int j = 0; j < term->fan_in; j++) {
                if (!w.taps || w.taps[j] >= 0)
                    b->scores[w.taps ? w.taps[j] : j] += weight * fabs(w.a[j]);
            }
        }
    }
}

/* Rows 2p and 2p + 1 bound neuron p's sum and its negation. They start from the weights, and so
 * leave out the bias and the first product's rounding, which are added at the end. */
static void bound_block(rd_bounder *b, int k, int quantity, const int *neurons, int count) {
    rd_rows rows;
    rd_begin_rows(b, &rows, quantity, 2 * count);
    memset(b->seeds, 0, (size_t)(count * rows.rows) * b->kernels->size);
    for (int p = 0; p < count; p++) {
        rd_store(b, b->seeds, (size_t)(p * rows.rows + 2 * p), 1);
        rd_store(b, b->seeds, (size_t)(p * rows.rows + 2 * p + 1), -1);
    }
    rd_push_back(b, &rows, k, neurons, count, quantity == RD_DELTA ? NULL : b->seeds,
                 quantity == RD_DELTA ? b->seeds : NULL);
    rd_substitute(b, &rows, k - 1);

    double gamma = rd_product_error(b, k);
    for (int p = 0; p < count; p++) {
        rd_neuron *n = &rd_neurons(b, k)[neurons[p]];
        double bias = rd_bias(&b->model->stages[k], quantity, neurons[p]);
        rd_range products = {-rows.bounds[2 * p + 1], rows.bounds[2 * p]};
        rd_range rest = rd_widen((rd_range){bias, bias}, gamma * n->mass[quantity]);
        rd_learn(b, k, neurons[p], quantity, rd_add(products, rest));
        rd_reconcile(n);
    }
    if (quantity == RD_A)
        vote_by_rows(b, k, &rows, neurons, count);
}

static void bound_chosen(rd_bounder *b, int k, int quantity, bool all) {
    const int block = RD_BLOCK_ROWS / 2;
    int count = choose(b, k, quantity, all);
    for (int first = 0; first < count && !rd_must_stop(b); first += block)
        bound_block(b, k, quantity, b->chosen + first, count - first < block ? count - first : block);
}

void rd_tighten(rd_bounder *b, int k, rd_effort effort) {
    const rd_model *model = b->model;
    rd_update_live(b, k);
    if (effort != RD_UNSTABLE)
        rd_intervals(b, k, b->layers[k].live, b->layers[k].count);
    if (model->layout[k].reads_input) {
        if (effort == RD_UNSTABLE)
            rd_intervals(b, k, b->chosen, choose(b, k, RD_A, false));
        vote_by_weights(b, k);
        return;
    }
    /* Noise grows with the sums' magnitudes, so there even stable neurons need tight ranges. */
    bool all = model->noisy ? effort != RD_UNSTABLE
                            : effort == RD_AFRESH && k % STABLE_PERIOD == 0 && k + 1 < model->last;
    bound_chosen(b, k, RD_A, all);
    if (!model->stages[k].shared) {
        bound_chosen(b, k, RD_DELTA, all);
        bound_chosen(b, k, RD_B, all);
    }
}
