#include "windows/refine.h"

#include "passes/intervals.h"
#include "passes/planes.h"
#include "windows/rows.h"

/* An unstable ReLU's slack is about the distance from 0 to the nearer end of its range, and that is
 * also the end which may show it to be stable. So those ends come first. */
typedef enum { NEARER_END, FARTHER_END, UPPER_END, LOWER_END } which_end;

typedef struct {
    int quantity;
    which_end end;
} aim;

static const aim AIMS[] = {{RD_A, NEARER_END},  {RD_B, NEARER_END},    {RD_A, FARTHER_END},
                           {RD_B, FARTHER_END}, {RD_DELTA, UPPER_END}, {RD_DELTA, LOWER_END}};

/* y follows from z where delta is less than this share as wide as z. */
static const double OWN_ROW_SHARE = 0.1;

/* A relaxation leans on delta's range where that lies within this share of z's width from 0. */
static const double CLOSE_SHARE = 0.5;

/* Rows that take less than this share off the ranges are not worth more than a trifle. */
static const double LEAST_GAIN = 0.02, GOOD_GAIN = 0.05, TRIFLE = 1e-3;

/* Shares of a pass's budget, for `allowance`. */
static const double SMALL_SHARE = 1.0 / 16, LARGE_SHARE = 0.5;

/* One row for each listed neuron of the stage at hand. */
typedef struct {
    aim aim;
    const int *neurons;
    int count;
    int skipped; /* a bundle that is done already */
} task;

static bool wants_row(const rd_stage *stage, const rd_neuron *n, int quantity) {
    bool in_a = rd_bends(stage->kind, n->sum[RD_A]), in_b = rd_bends(stage->kind, n->sum[RD_B]);
    if (quantity == RD_A || stage->shared)
        return quantity == RD_A && in_a;
    double width = rd_width(n->sum[RD_A]);
    if (quantity == RD_B)
        return in_b && !(in_a && rd_width(n->sum[RD_DELTA]) < OWN_ROW_SHARE * width);
    return (in_a || in_b) && !(rd_magnitude(n->sum[RD_DELTA]) > CLOSE_SHARE * width);
}

/* In the order of the sites, so that a bundle's windows overlap. */
static task choose(const rd_workspace *w, aim a) {
    const rd_floor *floor = &w->map->floors[w->stage];
    const rd_neuron *neurons = rd_neurons(w->bounder, w->stage);
    int count = 0;
    for (const rd_site *site = w->sites + floor->first; site != w->sites + floor->end; site++) {
        for (int p = 0; p < site->count; p++) {
            w->chosen[count] = site->neurons[p];
            count += wants_row(&w->model->stages[w->stage], &neurons[site->neurons[p]], a.quantity);
        }
    }
    return (task){a, w->chosen, count, count};
}

/* 1 for an upper bound, and -1 for a lower one. */
static double sign_of(aim a, const rd_neuron *n) {
    if (a.end == UPPER_END || a.end == LOWER_END)
        return a.end == UPPER_END ? 1 : -1;
    return (rd_centre(n->sum[a.quantity]) < 0) == (a.end == NEARER_END) ? 1 : -1;
}

static void seed(rd_lanes *rows, const int *neurons, const double *signs, int count) {
    const rd_workspace *w = rows->workspace;
    const int *site_of = w->map->site_of + w->model->layout[w->stage].first;
    rd_slot seeds[RD_LANES] = {{{0}}};
    for (int p = 0, first = 0; p < count; p++) {
        seeds[p].lane[p] = signs[p];
        if (p + 1 < count && site_of[neurons[p + 1]] == site_of[neurons[p]])
            continue;
        rd_slot *on[2] = {NULL, NULL};
        on[rows->pass == RD_DELTA] = seeds + first;
        rd_push_sums(rows, w->stage, neurons + first, p + 1 - first, on);
        first = p + 1;
    }
}

/* The rows start from the weights, and so leave out the bias and the first product's rounding. */
static void bound_bundle(rd_workspace *w, rd_hand *hand, int index, const void *context) {
    const task *t = context;
    index += index >= t->skipped;
    const int *listed = t->neurons + index * RD_LANES;
    int k = w->stage, quantity = t->aim.quantity, left = t->count - index * RD_LANES;
    int count = left < RD_LANES ? left : RD_LANES;
    rd_neuron *neurons = rd_neurons(w->bounder, k);
    double signs[RD_LANES];
    for (int p = 0; p < count; p++)
        signs[p] = sign_of(t->aim, &neurons[listed[p]]);
    rd_lanes rows = {.workspace = w, .hand = hand, .pass = quantity};
    seed(&rows, listed, signs, count);
    rd_finish_rows(&rows, k - 1);
    for (int p = 0; p < count; p++) {
        double bias = rd_bias(&w->model->stages[k], quantity, listed[p]);
        double error = rd_product_error(w->bounder, k) * neurons[listed[p]].mass[quantity];
        rd_range products = {-INFINITY, rows.bounds[p]};
        products = signs[p] > 0 ? products : rd_negate(products);
        rd_learn(w->bounder, k, listed[p], quantity,
                 rd_add(products, rd_widen((rd_range){bias, bias}, error)));
        rd_reconcile(&neurons[listed[p]]);
    }
}

/* Rows that gain much may take a good share of all that the pass has left. Others, and those for
 * the farther ends, get what is left of a small allowance for each stage. */
static double allowance(const rd_workspace *w, aim a, double gain, double spent_here) {
    double small = SMALL_SHARE * w->budget / w->model->last - spent_here;
    if (!w->is_thorough && (gain < GOOD_GAIN || a.end == FARTHER_END))
        return small;
    return fmax(small, LARGE_SHARE * (w->budget - w->row_work));
}

/* Run one bundle, which shows what the others would cost. Returns the share that it took off its
 * ranges' widths. */
static double try_bundle(rd_workspace *w, const task *t, int bundle) {
    const rd_neuron *neurons = rd_neurons(w->bounder, w->stage);
    const int *listed = t->neurons + bundle * RD_LANES;
    int count = rd_at_most(t->count - bundle * RD_LANES, RD_LANES);
    double before[RD_LANES], kept = 0;
    for (int p = 0; p < count; p++)
        before[p] = rd_width(neurons[listed[p]].sum[t->aim.quantity]);
    w->hands[0].products = 0;
    rd_share(w, bundle, bundle + 1, 0, bound_bundle, t);
    for (int p = 0; p < count; p++)
        kept += rd_width(neurons[listed[p]].sum[t->aim.quantity]) / before[p];
    return 1 - kept / count;
}

typedef enum { DONE, TOO_COSTLY, NO_GAIN } outcome;

static outcome run_task(rd_workspace *w, task t, double spent_here) {
    int bundles = (t.count + RD_LANES - 1) / RD_LANES;
    double matrices = t.aim.quantity == RD_DELTA ? 3 : 1;
    if (matrices * w->row_cost * bundles > 2 * allowance(w, t.aim, 1, spent_here))
        return TOO_COSTLY;
    double gain = try_bundle(w, &t, bundles / 2), work = w->hands[0].products * bundles;
    w->row_cost = w->hands[0].products / matrices;
    if (!w->is_thorough && gain < LEAST_GAIN && work > TRIFLE * w->budget)
        return NO_GAIN;
    if (work > allowance(w, t.aim, gain, spent_here))
        return TOO_COSTLY;
    w->row_work += work;
    t.skipped = bundles / 2;
    rd_share(w, 0, bundles - 1, work, bound_bundle, &t);
    return DONE;
}

/* A quantity is left alone for the rest of the stage once it is too costly or gains nothing. */
bool rd_refine(rd_workspace *w) {
    double before = w->row_work;
    outcome outcomes[3] = {DONE, DONE, DONE};
    if (w->model->layout[w->stage].reads_input)
        return false;
    for (const aim *a = AIMS; a != AIMS + sizeof AIMS / sizeof *AIMS; a++) {
        int q = a->quantity;
        if (outcomes[q] != DONE || (w->stage < w->next_try[q] && !w->has_merged))
            continue;
        task t = choose(w, *a);
        if (t.count > 0)
            outcomes[q] = run_task(w, t, w->row_work - before);
        if (outcomes[q] == NO_GAIN && a->end != FARTHER_END)
            w->next_try[q] = 2 * w->stage;
    }
    return outcomes[RD_A] != DONE || outcomes[RD_B] != DONE || outcomes[RD_DELTA] != DONE;
}
