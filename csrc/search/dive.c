#include "search/dive.h"

#include <string.h>
#include <time.h>

#include "search/bound.h"
#include "search/branch.h"

static const double DIVE_SECONDS = 0.02;

/* One open box in this many has its corner tried, is attacked, or has its floor measured. */
enum { CORNER_PERIOD = 4, ATTACK_PERIOD = 64, NARROWING_ATTACK_PERIOD = 16, FLOOR_PERIOD = 32 };

/* Without noise, a bound at a point exceeds the value by rounding alone. Boxes cost more rounding
 * than points, so they are not asked to come closer than this many times as much. */
static const double ROUNDING_HEADROOM = 1024;

double rd_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool rd_diver_init(rd_diver *d, const rd_model *model, rd_memory *memory, const atomic_bool *stop,
                   uint64_t seed) {
    rd_arena *arena = &d->bounder.arena;
    if (!rd_bounder_init(&d->bounder, model, memory, stop))
        return false;
    rd_tally_init(&d->tally, model, arena);
    rd_attacker_init(&d->attacker, &d->bounder, &d->tally, seed);
    d->bounder.proof = model->options.record_proof ? &d->tally.proof : NULL;
    d->floor_point = RD_TAKE(arena, model->inputs, double);
    d->never = RD_TAKE(arena, model->question->case_count, double);
    for (int c = 0; c < model->question->case_count && d->never; c++)
        d->never[c] = -INFINITY;
    return !arena->failed;
}

void rd_diver_free(rd_diver *d) {
    rd_memory *memory = d->bounder.arena.memory;
    while (d->height > 0)
        rd_node_free(memory, d->stack[--d->height]);
    rd_release(memory, d->tally.proof.items);
    rd_bounder_free(&d->bounder);
}

static bool is_closed(const rd_diver *d, const rd_node *node) {
    return rd_node_open_cases(d->bounder.model, node, d->tally.thresholds) == 0;
}

static void count_as_closed(rd_diver *d, rd_node *node) {
    const rd_question *question = d->bounder.model->question;
    rd_tally *tally = &d->tally;
    if (node->counted)
        return;
    node->counted = true;
    tally->closed_at_depth[node->depth]++;
    tally->deepest = node->depth > tally->deepest ? node->depth : tally->deepest;
    if (question->narrowing || rd_node_largest_bound(d->bounder.model, node) < question->threshold)
        tally->proved += ldexp(1, -node->depth);
}

static void note_depth_bounds(rd_diver *d, const rd_node *node, int last_depth) {
    int cases = d->bounder.model->question->case_count;
    for (int depth = node->depth; depth <= last_depth; depth++) {
        double *bounds = d->tally.depth_bounds + (size_t)depth * (size_t)cases;
        for (int c = 0; c < cases; c++)
            bounds[c] = rd_max(bounds[c], node->bounds[c]);
    }
}

/* The only way that a box leaves the search, closed or not: its bounds go into the tally. */
static void settle(rd_diver *d, rd_node *node) {
    const rd_model *model = d->bounder.model;
    rd_memory *memory = d->bounder.arena.memory;
    for (int c = 0; c < model->question->case_count; c++)
        d->tally.settled[c] = rd_max(d->tally.settled[c], node->bounds[c]);
    note_depth_bounds(d, node, model->options.depth);
    if (is_closed(d, node))
        count_as_closed(d, node);
    if (model->options.record_proof) {
        int32_t head[] = {node->root, node->depth, -1};
        rd_list *proof = &d->tally.proof;
        d->bounder.arena.failed |=
            !rd_list_append(proof, memory, head, 3, sizeof(uint32_t)) ||
            !rd_list_append(proof, memory, node->path, (size_t)node->depth, sizeof(uint32_t));
    }
    rd_node_free(memory, node);
}

static void look_for_violations(rd_diver *d, const rd_node *node) {
    rd_bounder *b = &d->bounder;
    const rd_model *model = b->model;
    uint64_t period = model->question->narrowing ? NARROWING_ATTACK_PERIOD : ATTACK_PERIOD;
    bool is_root = node->depth == 0;
    if (b->worst < 0) { /* no bound was reached, so there is no corner either */
        for (int i = 0; i < model->inputs; i++)
            b->corner[i] = rd_centre(b->box[i]);
    }
    bool is_proved = !model->question->narrowing && model->options.depth < 0 && is_closed(d, node);
    if (model->options.attack && b->worst >= 0 && !is_proved &&
        (is_root || d->splits % period == period - 1))
        rd_attack(&d->attacker, node, b->worst, is_root || ++d->attacks % 2 == 0);
    else if (is_root || b->tuned || d->splits % CORNER_PERIOD == 0)
        rd_try_point(&d->attacker, node, b->corner);
    /* A violation with room to spare survives rounding to float32, and says more. */
    if (model->options.attack && b->worst >= 0 && d->attacker.found_violation)
        rd_attack(&d->attacker, node, b->worst, true);
    rd_tally_update_thresholds(&d->tally, model);
}

/* Bound the corner alone. A case that stays open there can never close around it, so its threshold
 * rises to what can be attained, and the search ends instead of splitting for ever. */
static void measure_floor(rd_diver *d, const rd_node *node) {
    const rd_model *model = d->bounder.model;
    rd_memory *memory = d->bounder.arena.memory;
    rd_tally *tally = &d->tally;
    memcpy(d->floor_point, d->bounder.corner, (size_t)model->inputs * sizeof(double));
    rd_try_point(&d->attacker, node, d->floor_point);
    rd_tally_update_thresholds(tally, model);
    rd_node *point = rd_node_new(model, memory, node->root, NULL, 0, NULL);
    for (int c = 0; c < model->question->case_count && point; c++)
        point->bounds[c] = rd_is_open(node->bounds[c], tally->thresholds[c]) ? INFINITY : -INFINITY;
    if (point && rd_bound_point(&d->bounder, point, d->floor_point, tally->thresholds)) {
        for (int c = 0; c < model->question->case_count; c++) {
            double bound = point->bounds[c], value = rd_case_value(&d->attacker, c);
            if (!rd_is_open(bound, tally->thresholds[c]))
                continue;
            double headroom = model->noisy ? 0 : ROUNDING_HEADROOM * fmax(bound - value, 0);
            tally->attainable[c] = fmax(bound + model->question->gap * fabs(bound) + headroom, 0);
            tally->floor = fmax(tally->floor, bound);
            rd_tally_offer(tally, model, tally->slots - 1, bound, node->root, d->floor_point);
            d->has_news = true;
        }
        rd_tally_update_thresholds(tally, model);
    }
    rd_node_free(memory, point);
}

static bool floor_is_due(const rd_diver *d, const rd_node *node) {
    const rd_model *model = d->bounder.model;
    bool may_matter = model->noisy || node->precise || model->options.method == RD_FORWARD ||
                      d->bounder.worst < 0;
    return may_matter && model->options.depth < 0 && d->splits % FLOOR_PERIOD == 0;
}

/* Stack the boxes that the decisions, one after the other, cut a node into. */
static void split(rd_diver *d, rd_node *node, const uint32_t *decisions, int count) {
    const rd_model *model = d->bounder.model;
    rd_memory *memory = d->bounder.arena.memory;
    if (model->options.method == RD_FORWARD)
        rd_node_forget(memory, node);
    for (int side = 0; side < 2; side++) {
        rd_node *child = rd_node_child(model, memory, node, *decisions, side);
        d->bounder.arena.failed |= !child;
        if (child && count > 1)
            split(d, child, decisions + 1, count - 1);
        else if (child)
            d->stack[d->height++] = child;
    }
    rd_node_free(memory, node);
}

static void visit(rd_diver *d, rd_node *node) {
    rd_bounder *b = &d->bounder;
    int fixed_depth = b->model->options.depth;
    const double *thresholds = fixed_depth < 0 ? d->tally.thresholds : d->never;
    if (rd_node_open_cases(b->model, node, thresholds) == 0) {
        settle(d, node); /* the thresholds have risen since its parent was bounded */
        return;
    }
    if (!rd_bound_node(b, node, thresholds, d->tally.reached)) {
        d->stack[d->height++] = node;
        return;
    }
    d->tally.nodes++;
    bool open = rd_node_open_cases(b->model, node, thresholds) > 0;
    bool may_split = open && (fixed_depth < 0 || node->depth < fixed_depth);
    uint32_t decisions[2];
    int splits = may_split ? rd_choose_splits(b, node, thresholds, decisions) : 0;
    if (open || node->depth == 0)
        look_for_violations(d, node);
    if (open && (floor_is_due(d, node) || (!splits && fixed_depth < 0)))
        measure_floor(d, node);
    if (!splits || rd_node_open_cases(b->model, node, thresholds) == 0) {
        settle(d, node);
        return;
    }
    if (fixed_depth >= 0) {
        note_depth_bounds(d, node, node->depth);
        if (is_closed(d, node))
            count_as_closed(d, node);
    }
    split(d, node, decisions, splits);
    d->splits++;
}

bool rd_dive(rd_diver *d, rd_node *origin, const atomic_int *waiting) {
    const rd_model *model = d->bounder.model;
    double start = rd_now();
    int length = model->question->narrowing ? 1 : RD_DIVE_LENGTH; /* only the worst box counts */
    rd_node *node = rd_node_take(model, d->bounder.arena.memory, origin);
    if (!node)
        return false;
    d->stack[d->height++] = node;
    d->has_news = d->attacker.found_violation = false;
    for (int visited = 0; visited < length && d->height > 0; visited++) {
        visit(d, d->stack[--d->height]);
        d->has_news |= d->attacker.found_violation;
        bool can_share = d->height > 1 && atomic_load_explicit(waiting, memory_order_relaxed) > 0;
        if (d->has_news || can_share || rd_must_stop(&d->bounder) ||
            rd_now() - start > DIVE_SECONDS)
            break;
    }
    d->tally.busy_seconds += rd_now() - start;
    return !d->bounder.arena.failed;
}
