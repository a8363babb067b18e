#include "search/tally.h"

#include <string.h>

/* Each case has a slot of its own while their points fit in this many numbers. */
enum { WITNESS_NUMBERS = 1 << 20, LEAST_SLOTS = 64 };

static double *take_minus_infinities(rd_arena *arena, size_t count) {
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
                    .settled = take_minus_infinities(arena, cases),
                    .reached = take_minus_infinities(arena, cases),
                    .attainable = take_minus_infinities(arena, cases),
                    .thresholds = take_minus_infinities(arena, cases),
                    .closed_at_depth = RD_ZEROS(arena, RD_MAX_DEPTH + 1, uint64_t),
                    .depth_bounds = take_minus_infinities(arena, depth_bound_count(model)),
                    .slots = (int)slots,
                    .witnesses = RD_ZEROS(arena, slots * (size_t)model->inputs, double),
                    .witness_values = take_minus_infinities(arena, slots),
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
