#include "search/dive.h"

#include <time.h>

#include "search/floor.h"
#include "search/policy.h"

static const double DIVE_SECONDS = 0.02;

/* One open box in this many has its corner tried, is attacked, or has its floor measured. */
enum { CORNER_PERIOD = 4, ATTACK_PERIOD = 64, NARROWING_ATTACK_PERIOD = 16, FLOOR_PERIOD = 32 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool has_fixed_depth(const rd_diver *d) { return d->model->options.depth >= 0; }

bool rd_diver_init(rd_diver *d, const rd_model *model, rd_memory *memory, uint64_t seed) {
    d->model = model;
    d->arena = &d->prover.bounder.arena;
    if (!rd_prover_init(&d->prover, model, memory,
                        model->options.record_proof ? &d->tally.proof : NULL))
        return false;
    rd_tally_init(&d->tally, model, d->arena);
    d->brancher = rd_brancher_new(&d->prover, d->arena);
    d->attacker = rd_attacker_new(model, d->arena, &d->tally, seed);
    d->evaluator = rd_evaluator_new(model, d->arena);
    d->thresholds = has_fixed_depth(d)
                        ? rd_minus_infinities(d->arena, (size_t)model->question->case_count)
                        : d->tally.thresholds;
    return !d->arena->failed;
}

void rd_diver_free(rd_diver *d) {
    while (d->height > 0)
        rd_node_free(d->arena->memory, d->stack[--d->height]);
    rd_release(d->arena->memory, d->tally.proof.items);
    rd_prover_free(&d->prover);
}

/* ---- Questions ---- */

/* A box that has just been bounded. */
typedef struct {
    rd_node *node;
    bool open; /* before the attack or the floor raised any threshold */
    rd_cut cut;
} visited;

static bool is_open(const rd_diver *d, const rd_node *node) {
    return rd_node_open_cases(d->model, node, d->thresholds) > 0;
}

static bool may_split(const rd_diver *d, const visited *box) {
    return box->open && (!has_fixed_depth(d) || box->node->depth < d->model->options.depth);
}

static bool is_exhaustive(const rd_diver *d) {
    return d->model->problem.grid.is_exhaustive && !d->model->options.record_proof;
}

/* A fixed depth asks what splitting proves, so there only a single point is evaluated. */
static bool has_at_most(const rd_diver *d, double points, double most) {
    return points <= (has_fixed_depth(d) ? 1 : most);
}

/* A root is tried even if it has closed, so that every result has a difference that was found. */
static bool deserves_a_point(const rd_diver *d, const visited *box) {
    bool misleads = d->model->problem.grid.rounds && is_exhaustive(d);
    return (box->open || box->node->depth == 0) && !misleads;
}

static bool is_proved(const rd_diver *d, const visited *box) {
    return !d->model->question->narrowing && box->cut.count == 0 &&
           rd_node_open_cases(d->model, box->node, d->tally.thresholds) == 0;
}

static bool may_attack(const rd_diver *d) {
    return d->model->options.attack && d->prover.bounder.worst >= 0;
}

static bool attack_is_due(const rd_diver *d, const visited *box) {
    uint64_t period = d->model->question->narrowing ? NARROWING_ATTACK_PERIOD : ATTACK_PERIOD;
    return may_attack(d) && (box->node->depth == 0 || d->splits % period == period - 1) &&
           !is_proved(d, box);
}

static bool corner_is_due(const rd_diver *d, const visited *box) {
    return box->node->depth == 0 || d->prover.tuned || d->splits % CORNER_PERIOD == 0;
}

static bool floor_is_due(const rd_diver *d, const visited *box) {
    bool may_matter = d->model->noisy || box->node->precise ||
                      d->model->options.method == RD_FORWARD || d->prover.bounder.worst < 0;
    return box->open && !has_fixed_depth(d) && !is_exhaustive(d) &&
           (box->cut.count == 0 || (may_matter && d->splits % FLOOR_PERIOD == 0));
}

static bool must_surface(const rd_diver *d, const atomic_int *waiting, double start) {
    bool can_share = d->height > 1 && atomic_load_explicit(waiting, memory_order_relaxed) > 0;
    return d->has_news || can_share || rd_must_stop(&d->prover.bounder) ||
           now() - start > DIVE_SECONDS;
}

/* ---- Actions ---- */

static void leave_open(rd_diver *d, rd_node *node) { d->stack[d->height++] = node; }

static void settle(rd_diver *d, rd_node *node) {
    d->arena->failed |= !rd_tally_settle(&d->tally, d->model, d->arena->memory, node);
    rd_node_free(d->arena->memory, node);
}

static void halve(rd_diver *d, rd_node *node, uint32_t decision) {
    for (int side = 0; side < 2; side++) {
        rd_node *child = rd_node_child(d->model, d->arena->memory, node, decision, side);
        d->arena->failed |= !child;
        if (child)
            leave_open(d, child);
    }
    rd_node_free(d->arena->memory, node);
}

static void split(rd_diver *d, rd_node *node, rd_cut cut) {
    rd_tally_note_split(&d->tally, d->model, node);
    if (d->model->options.method == RD_FORWARD)
        rd_node_forget(d->arena->memory, node);
    halve(d, node, cut.decisions[0]);
    if (cut.count == 2 && !d->arena->failed) {
        rd_node *upper = d->stack[--d->height], *lower = d->stack[--d->height];
        halve(d, lower, cut.decisions[1]);
        halve(d, upper, cut.decisions[1]);
    }
    d->splits++;
}

static void attack(rd_diver *d, const rd_node *node, bool from_corner) {
    const rd_bounder *b = &d->prover.bounder;
    rd_attack(&d->attacker, node, b->worst, b->box, from_corner ? b->corner : NULL);
}

/* No split could improve on the values at all of a box's points. */
static void evaluate(rd_diver *d, rd_node *node) {
    rd_evaluated outcome = rd_evaluate_box(&d->evaluator, node, &d->tally);
    d->arena->failed |= outcome == RD_FAILED;
    d->has_news |= d->evaluator.found_violation;
    d->evaluator.found_violation = false;
    if (outcome != RD_EVALUATED) {
        leave_open(d, node);
        return;
    }
    d->tally.nodes++;
    settle(d, node);
}

/* ---- The policy ---- */

static void visit_without_pass(rd_diver *d, rd_node *node, double points) {
    if (points <= d->model->problem.grid.most || node->depth >= RD_MAX_DEPTH)
        evaluate(d, node);
    else
        split(d, node, (rd_cut){1, {rd_decision(RD_ON_INPUT, rd_longest_input(&d->evaluator))}});
}

static void look_for_violations(rd_diver *d, const visited *box) {
    if (attack_is_due(d, box))
        attack(d, box->node, box->node->depth == 0 || ++d->attacks % 2 == 0);
    else if (corner_is_due(d, box))
        rd_try_point(&d->attacker, box->node, d->prover.bounder.corner);
    /* A violation with room to spare survives rounding to float32, and says more. */
    if (may_attack(d) && d->attacker.found_violation)
        attack(d, box->node, true);
    rd_tally_update_thresholds(&d->tally, d->model);
}

static void visit(rd_diver *d, rd_node *node) {
    if (!is_open(d, node)) {
        settle(d, node); /* the thresholds have risen since its parent was bounded */
        return;
    }
    double points = rd_count_points(&d->evaluator, node);
    if (has_at_most(d, points, d->model->problem.grid.few)) {
        visit_without_pass(d, node, points);
        return;
    }
    bool is_cut_short = !rd_bound_node(&d->prover, node, d->thresholds, d->tally.reached);
    visited box = {.node = node, .open = is_open(d, node)};
    if (is_cut_short && box.open) {
        leave_open(d, node);
        return;
    }
    if (box.open && has_at_most(d, points, d->model->problem.grid.most)) {
        evaluate(d, node);
        return;
    }
    d->tally.nodes++;
    if (may_split(d, &box))
        box.cut = rd_choose_cut(&d->brancher, node);
    if (deserves_a_point(d, &box))
        look_for_violations(d, &box);
    if (is_open(d, node) && rd_should_repeat(&d->prover.bounder, node)) {
        node->repeats++;
        leave_open(d, node);
        return;
    }
    if (floor_is_due(d, &box))
        d->has_news |= rd_measure_floor(&d->prover, &d->attacker, &d->tally, node);
    if (box.cut.count > 0 && is_open(d, node))
        split(d, node, box.cut);
    else
        settle(d, node);
}

bool rd_dive(rd_diver *d, rd_node *origin, const atomic_int *waiting) {
    double start = now();
    int length = d->model->question->narrowing ? 1 : RD_DIVE_LENGTH; /* only the worst box counts */
    rd_node *node = rd_node_take(d->model, d->arena->memory, origin);
    if (!node)
        return false;
    leave_open(d, node);
    d->prover.bounder.idle = waiting;
    d->has_news = d->attacker.found_violation = false;
    do {
        visit(d, d->stack[--d->height]);
        d->has_news |= d->attacker.found_violation;
    } while (--length > 0 && d->height > 0 && !must_surface(d, waiting, start));
    d->tally.busy_seconds += now() - start;
    return !d->arena->failed;
}
