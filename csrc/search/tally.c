#include "search/tally.h"

#include "search/proof.h"

/* Each case has a slot of its own while their points fit in this many numbers. */
enum { WITNESS_NUMBERS = 1 << 20, LEAST_SLOTS = 64 };

double *rd_minus_infinities(rd_arena *arena, size_t count) {
    double *values = RD_TAKE(arena, count, double);
    for (size_t i = 0; i < count && values; i++)
        values[i] = -INFINITY;
    return values;
}

static size_t depth_bound_count(const rd_model *model) {
    int depth = model->options.depth;
    return depth < 0 ? 0 : (size_t)(depth + 1) * (size_t)model->question->case_count;
}

void rd_tally_init(rd_tally *t, const rd_model *model, rd_arena *arena) {
    size_t cases = (size_t)model->question->case_count;
    size_t room = LEAST_SLOTS + WITNESS_NUMBERS / (size_t)model->inputs;
    size_t slots = (cases < room ? cases : room) + 1;
    *t = (rd_tally){.floor = -INFINITY,
                    .settled = rd_minus_infinities(arena, cases),
                    .reached = rd_minus_infinities(arena, cases),
                    .attainable = rd_minus_infinities(arena, cases),
                    .thresholds = rd_minus_infinities(arena, cases),
                    .closed_at_depth = RD_ZEROS(arena, RD_MAX_DEPTH + 1, uint64_t),
                    .depth_bounds = rd_minus_infinities(arena, depth_bound_count(model)),
                    .slots = (int)slots,
                    .witnesses = RD_ZEROS(arena, slots * (size_t)model->inputs, double),
                    .witness_values = rd_minus_infinities(arena, slots),
                    .witness_roots = RD_TAKE(arena, slots, int32_t)};
    if (arena->failed)
        return;
    memset(t->witness_roots, -1, slots * sizeof(int32_t));
    rd_tally_update_thresholds(t, model);
}

void rd_tally_update_thresholds(rd_tally *t, const rd_model *model) {
    const rd_question *question = model->question;
    for (int first = 0; first < question->case_count; first += question->group) {
        double threshold = question->threshold;
        for (int c = first; c < first + question->group; c++) {
            threshold = fmax(threshold, t->attainable[c]);
            if (question->narrowing)
                threshold = fmax(threshold, (1 + question->gap) * t->reached[c]);
        }
        for (int c = first; c < first + question->group; c++)
            t->thresholds[c] = threshold;
    }
}

static void raise_all(double *values, const double *others, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = rd_max(values[i], others[i]);
}

static void count_if_closed(rd_tally *t, const rd_model *model, rd_node *node) {
    if (node->counted || rd_node_open_cases(model, node, t->thresholds) > 0)
        return;
    node->counted = true;
    t->closed_at_depth[node->depth]++;
    t->deepest = node->depth > t->deepest ? node->depth : t->deepest;
    if (model->question->narrowing ||
        rd_node_largest_bound(model, node) < model->question->threshold)
        t->proved += ldexp(1, -node->depth);
}

static void note_depth_bounds(rd_tally *t, const rd_model *model, const rd_node *node,
                              int last_depth) {
    size_t cases = (size_t)model->question->case_count;
    for (int depth = node->depth; depth <= last_depth; depth++)
        raise_all(t->depth_bounds + (size_t)depth * cases, node->bounds, cases);
}

void rd_tally_note_split(rd_tally *t, const rd_model *model, rd_node *node) {
    if (model->options.depth < 0)
        return;
    note_depth_bounds(t, model, node, node->depth);
    count_if_closed(t, model, node);
}

bool rd_tally_settle(rd_tally *t, const rd_model *model, rd_memory *memory, rd_node *node) {
    raise_all(t->settled, node->bounds, (size_t)model->question->case_count);
    note_depth_bounds(t, model, node, model->options.depth);
    count_if_closed(t, model, node);
    return !model->options.record_proof || rd_record_leaf(&t->proof, memory, node);
}

void rd_tally_catch_up(rd_tally *t, const rd_model *model, const rd_tally *other) {
    raise_all(t->reached, other->reached, (size_t)model->question->case_count);
    raise_all(t->attainable, other->attainable, (size_t)model->question->case_count);
    t->floor = fmax(t->floor, other->floor);
    rd_tally_update_thresholds(t, model);
}

void rd_tally_offer(rd_tally *t, const rd_model *model, int slot, double value, int root,
                    const double *point) {
    if (!(value > t->witness_values[slot]))
        return;
    size_t inputs = (size_t)model->inputs;
    t->witness_values[slot] = value;
    t->witness_roots[slot] = root;
    memcpy(t->witnesses + (size_t)slot * inputs, point, inputs * sizeof(double));
}

void rd_tally_merge(rd_tally *whole, const rd_model *model, rd_memory *memory, rd_tally *part) {
    rd_tally_catch_up(whole, model, part);
    raise_all(whole->settled, part->settled, (size_t)model->question->case_count);
    raise_all(whole->depth_bounds, part->depth_bounds, depth_bound_count(model));
    for (int slot = 0; slot < part->slots; slot++) {
        rd_tally_offer(whole, model, slot, part->witness_values[slot], part->witness_roots[slot],
                       part->witnesses + (size_t)slot * (size_t)model->inputs);
    }
    for (int depth = 0; depth <= part->deepest; depth++) {
        whole->closed_at_depth[depth] += part->closed_at_depth[depth];
        part->closed_at_depth[depth] = 0;
    }
    whole->deepest = part->deepest > whole->deepest ? part->deepest : whole->deepest;
    whole->nodes += part->nodes;
    whole->proved += part->proved;
    whole->busy_seconds += part->busy_seconds;
    rd_list_append(&whole->proof, memory, part->proof.items, part->proof.count, sizeof(uint32_t));
    part->nodes = part->proof.count = 0;
    part->proved = part->busy_seconds = 0;
    part->deepest = 0;
}
