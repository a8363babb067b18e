#include "passes/tighten.h"

#include "passes/intervals.h"
#include "passes/planes.h"
#include "passes/substitute.h"

/* y gets a pass of its own where delta is at least this share as wide as z. */
static const double OWN_PASS_SHARE = 0.1;

/* Interval arithmetic alone lets the ranges of stable neurons grow with every layer, and the
 * allowance for rounding with them. A fresh pass gives them rows at one stage in this many. */
enum { STABLE_PERIOD = 4 };

static bool deserves_own_pass(const rd_neuron *n) {
    return !(rd_width(n->sum[RD_DELTA]) < OWN_PASS_SHARE * rd_width(n->sum[RD_A]));
}

/* Once delta's sign is known, the lines around a ReLU's d no longer depend on its range. */
static bool is_settled(rd_kind kind, const rd_neuron *n, int quantity) {
    return (quantity == RD_DELTA) & (kind == RD_RELU) & !rd_straddles(n->sum[RD_DELTA]);
}

/* The neurons that may get rows: at first the unstable ones, or with `all` every live one. */
typedef struct {
    const int *neurons;
    int count;
    bool all;
} candidates;

/* List in `chosen` the candidates that still need rows for a quantity. */
static int choose(rd_bounder *b, int k, candidates from, int quantity) {
    rd_kind kind = b->model->stages[k].kind;
    const rd_neuron *neurons = rd_neurons(b, k);
    bool compares = b->model->compares;
    bool is_alone = quantity == RD_B || (quantity == RD_A && !compares);
    /* Next to the input, one list serves all three quantities. */
    bool may_settle = !from.all && !b->model->layout[k].reads_input;
    int count = 0;
    for (int p = 0; p < from.count; p++) {
        const rd_neuron *n = &neurons[from.neurons[p]];
        bool wanted = from.all   ? !rd_is_dead(kind, n)
                      : is_alone ? rd_bends(kind, n->sum[quantity])
                                 : rd_is_unstable(kind, n);
        wanted &= !(may_settle & is_settled(kind, n, quantity));
        b->chosen[count] = from.neurons[p];
        count += wanted & (quantity != RD_B || !compares || deserves_own_pass(n));
    }
    return count;
}

/* Where y keeps close to z, A votes for both. Elsewhere each votes for itself, since B may depend
 * on inputs that A does not. But noise parts them too, the more the narrower a box is, and second
 * votes would then go to the input that has been halved most. */
static bool has_vote(const rd_bounder *b, int k, const rd_neuron *n, int side) {
    const rd_stage *stage = &b->model->stages[k];
    if (stage->shared || (b->model->compares && (b->model->noisy || !deserves_own_pass(n))))
        return side == RD_A && rd_is_unstable(stage->kind, n);
    return b->is_read[side] && rd_bends(stage->kind, n->sum[side]);
}

/* An unstable neuron votes for each input by that input's share of its width. */
static double vote_weight(rd_bounder *b, int k, const rd_neuron *n, int side, double gamma) {
    if (!has_vote(b, k, n, side))
        return 0;
    double width = rd_width(n->sum[side]);
    double weight = width > 0x1p-100 ? 1 / width : 0;
    double share = gamma * n->mass[side] * weight;
    b->range_rounding = share > b->range_rounding ? share : b->range_rounding;
    return weight * rd_votes(b->model->stages[k].kind, n);
}

static void vote_by_rows(rd_bounder *b, int k, int side, const rd_rows *rows, const int *neurons,
                         int count) {
    memset(b->votes, 0, (size_t)rows->rows * b->kernels->size);
    double gamma = rd_product_error(b, k);
    for (int p = 0; p < count; p++) {
        double weight = vote_weight(b, k, &rd_neurons(b, k)[neurons[p]], side, gamma) / 2;
        rd_store(b, b->votes, 2 * (size_t)p, weight);
        rd_store(b, b->votes, 2 * (size_t)p + 1, weight);
    }
    b->kernels->score(b->scores, b->layers[0].block[0], rows->rows, b->votes, b->model->inputs);
}

static void vote_by_weights(rd_bounder *b, int k, int side, int count) {
    const rd_stage *stage = &b->model->stages[k];
    double gamma = rd_product_error(b, k);
    for (int p = 0; p < count && !rd_stopped_at(b->model, p); p++) {
        double weight = vote_weight(b, k, &rd_neurons(b, k)[b->chosen[p]], side, gamma);
        if (weight == 0)
            continue;
        for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
            rd_weights w = rd_weights_of(term, b->chosen[p], b->model->zeros);
            const double *own = side == RD_A ? w.a : w.b;
            for (int j = 0; j < term->fan_in; j++) {
                if (!w.taps || w.taps[j] >= 0)
                    b->scores[w.taps ? w.taps[j] : j] += weight * fabs(own[j]);
            }
        }
    }
}

/* The rows start from the weights, and so leave out the bias and the first product's rounding,
 * which are added at the end. */
static void bound_block(rd_bounder *b, int k, int quantity, int sides, const int *neurons,
                        int count) {
    rd_rows rows;
    rd_begin_rows(b, &rows, quantity, sides * count);
    rd_seed_sums(b, &rows, k, neurons, count, sides);
    rd_substitute(b, &rows, k - 1);

    double gamma = rd_product_error(b, k);
    for (int p = 0; p < count; p++) {
        rd_neuron *n = &rd_neurons(b, k)[neurons[p]];
        double bias = rd_bias(&b->model->stages[k], quantity, neurons[p]);
        rd_range products = {sides == 2 ? -rows.bounds[2 * p + 1] : -INFINITY,
                             rows.bounds[sides * p]};
        rd_range rest = rd_widen((rd_range){bias, bias}, gamma * n->mass[quantity]);
        rd_learn(b, k, neurons[p], quantity, rd_add(products, rest));
        rd_reconcile(n);
    }
    if (quantity != RD_DELTA && sides == 2 && !rd_must_stop(b))
        vote_by_rows(b, k, quantity, &rows, neurons, count);
}

static void bound_chosen(rd_bounder *b, int k, int quantity, int sides, int count) {
    int most = RD_BLOCK_ROWS / sides;
    for (int first = 0; first < count && !rd_must_stop(b); first += most) {
        int size = rd_at_most(count - first, most);
        bound_block(b, k, quantity, sides, b->chosen + first, size);
    }
}

/* On a fresh box most neurons that look off are off, and an upper bound alone shows it. */
static void find_dead(rd_bounder *b, int k, candidates from) {
    int count = 0;
    for (int p = 0; p < from.count; p++) {
        b->chosen[count] = from.neurons[p];
        count += rd_centre(rd_neurons(b, k)[from.neurons[p]].sum[RD_A]) < 0;
    }
    if (count >= RD_BLOCK_ROWS)
        bound_chosen(b, k, RD_A, 1, count);
}

/* A network that no open case reads keeps the ranges that it inherits, if there are any. */
static bool gets_rows(const rd_bounder *b, int k, int quantity, rd_effort effort) {
    if (b->model->stages[k].shared)
        return quantity == RD_A;
    return b->is_read[quantity] || (effort == RD_AFRESH && quantity != RD_DELTA);
}

void rd_tighten(rd_bounder *b, int k, rd_effort effort) {
    const rd_model *model = b->model;
    int bent, live = rd_sort_neurons(b, k, &bent);
    if (effort != RD_UNSTABLE) {
        rd_intervals(b, k, b->sorted[0], live);
        live = rd_sort_neurons(b, k, &bent);
    }
    candidates from = {b->sorted[0], bent, false};
    if (model->layout[k].reads_input) {
        int count = choose(b, k, from, RD_DELTA);
        if (effort == RD_UNSTABLE)
            rd_intervals(b, k, b->chosen, count);
        if (!b->is_cut) {
            vote_by_weights(b, k, RD_A, count);
            vote_by_weights(b, k, RD_B, count);
            return;
        }
    }
    if (effort == RD_AFRESH && model->stages[k].kind == RD_RELU && !model->noisy)
        find_dead(b, k, from);
    /* Noise grows with the sums' magnitudes, so there even stable neurons need tight ranges. */
    if (model->noisy ? effort != RD_UNSTABLE
                     : effort == RD_AFRESH && k % STABLE_PERIOD == 0 && k + 1 < model->last)
        from = (candidates){b->sorted[0], live, true};
    static const int in_turn[] = {RD_A, RD_DELTA, RD_B};
    for (const int *q = in_turn; q != in_turn + 3; q++) {
        if (gets_rows(b, k, *q, effort))
            bound_chosen(b, k, *q, 2, choose(b, k, from, *q));
    }
}
