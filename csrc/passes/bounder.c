#include "passes/bounder.h"

#include <string.h>

static void init_packed(rd_bounder *b, rd_packed *packed, int width, const rd_term *term) {
    if (term->taps)
        return;
    for (int q = RD_A; q <= RD_DELTA; q++)
        packed->rows[q] =
            RD_TAKE(&b->arena, (size_t)width * rd_packed_stride(term->fan_in), double);
    for (int all = 0; all < 2; all++)
        packed->stamps[all] = RD_ZEROS(&b->arena, width, uint64_t);
}

static void init_layer(rd_bounder *b, int k) {
    const rd_stage *stage = &b->model->stages[k];
    rd_layer *layer = &b->layers[k];
    size_t width = (size_t)stage->width;
    layer->live = RD_ZEROS(&b->arena, width + RD_COLUMN_STEP, int);
    layer->place = RD_TAKE(&b->arena, width, int);
    layer->version = 1;
    if (layer->place)
        memset(layer->place, -1, width * sizeof(int));
    if (b->model->options.method == RD_FORWARD)
        return;
    layer->planes = RD_TAKE(&b->arena, width * RD_PLANE_SIZE, double);
    for (int part = 0; part < (stage->shared ? 1 : 2); part++)
        layer->block[part] = RD_TAKE(&b->arena, (width + RD_COLUMN_STEP) * RD_BLOCK_ROWS, double);
    layer->packed = RD_ZEROS(&b->arena, stage->term_count, rd_packed);
    for (int t = 0; t < stage->term_count && layer->packed; t++)
        init_packed(b, &layer->packed[t], stage->width, &stage->terms[t]);
}

static rd_vectors take_vectors(rd_arena *arena, int count) {
    return (rd_vectors){RD_ZEROS(arena, count, double), RD_ZEROS(arena, count, double),
                        RD_ZEROS(arena, count, double), RD_ZEROS(arena, count, double)};
}

bool rd_bounder_init(rd_bounder *b, const rd_model *model, rd_memory *memory,
                     const atomic_bool *stop) {
    *b = (rd_bounder){.model = model,
                      .arena = {.memory = memory},
                      .stop = stop,
                      .kernels = model->kernels->block};
    rd_arena *arena = &b->arena;
    size_t widest = (size_t)model->widest;
    b->box = RD_TAKE(arena, model->inputs, rd_range);
    b->phase[RD_A] = RD_ZEROS(arena, model->neurons, int8_t);
    b->phase[RD_B] = RD_ZEROS(arena, model->neurons, int8_t);
    b->corner = RD_ZEROS(arena, model->inputs, double);
    b->scores = RD_ZEROS(arena, model->inputs, double);
    b->slack = RD_ZEROS(arena, 2 * model->neurons, double);
    b->chosen = RD_TAKE(arena, widest, int);
    b->sorted[0] = RD_TAKE(arena, widest, int);
    b->sorted[1] = RD_TAKE(arena, widest, int);
    b->pending = RD_TAKE(arena, model->question->row_count + model->question->case_count, int);
    b->row_bounds = RD_TAKE(arena, model->question->row_count, double);
    b->seeds = RD_TAKE(arena, RD_BLOCK_ROWS * RD_BLOCK_ROWS, double);
    b->weighed_source = RD_TAKE(arena, (widest + 8) * RD_WEIGH_ARRAYS, double);
    b->weighed_sums = RD_TAKE(arena, widest * RD_WEIGH_ARRAYS, double);
    b->coefficients = take_vectors(arena, model->neurons);
    b->values = take_vectors(arena, model->neurons);
    b->layers = RD_ZEROS(arena, model->last + 1, rd_layer);
    for (int k = 0; k <= model->last && !arena->failed; k++)
        init_layer(b, k);
    return !arena->failed;
}

void rd_bounder_free(rd_bounder *b) { rd_arena_release(&b->arena); }

void rd_bounder_enter(rd_bounder *b, const rd_node *node) {
    const rd_model *model = b->model;
    size_t row = (size_t)node->root * (size_t)model->inputs;
    for (int i = 0; i < model->inputs; i++)
        b->box[i] = (rd_range){(model->problem.lower + row)[i], (model->problem.upper + row)[i]};
    for (int side = RD_A; side <= RD_B && b->has_phases; side++)
        memset(b->phase[side], 0, (size_t)model->neurons);
    b->has_phases = false;

    for (int step = 0; step < node->depth; step++) {
        int index = rd_decision_index(node->path[step]), side = rd_decision_side(node->path[step]);
        rd_split split = rd_decision_split(node->path[step]);
        if (split == RD_ON_INPUT) {
            rd_range *range = &b->box[index];
            *(side ? &range->lo : &range->hi) = rd_centre(*range);
        } else if (split != RD_ON_CASE) {
            b->phase[split == RD_ON_B][index] = side ? 1 : -1;
            b->has_phases = true;
        }
    }
}

void rd_bounder_set_precision(rd_bounder *b, bool precise) {
    for (int k = 0; k <= b->model->last && precise != b->precise; k++)
        b->layers[k].version++;
    b->precise = precise;
    b->kernels = &b->model->kernels->block[precise];
}

int rd_sort_neurons(rd_bounder *b, int k, int *bent_count) {
    const rd_stage *stage = &b->model->stages[k];
    const rd_neuron *neurons = rd_neurons(b, k);
    const int8_t *in_a = b->phase[RD_A] + b->model->layout[k].first;
    const int8_t *in_b = b->phase[RD_B] + b->model->layout[k].first;
    int *bent = b->sorted[0], *straight = b->sorted[1], bents = 0, straights = 0;
    for (int i = 0; i < stage->width; i++) {
        bool identity = rd_is_identity(stage->kind, &neurons[i]);
        /* A dead neuron drops out, unless a split on it may yet serve as a constraint. */
        bool drops_out = rd_is_dead(stage->kind, &neurons[i]) & !(in_a[i] | in_b[i]);
        bent[bents] = straight[straights] = i;
        bents += !identity & !drops_out;
        straights += identity & !drops_out;
    }
    memcpy(bent + bents, straight, (size_t)straights * sizeof(int));
    *bent_count = bents;
    return bents + straights;
}

void rd_update_live(rd_bounder *b, int k) {
    rd_layer *layer = &b->layers[k];
    int count = rd_sort_neurons(b, k, &layer->bent);
    if (count == layer->count && !memcmp(layer->live, b->sorted[0], (size_t)count * sizeof(int)))
        return;
    memcpy(layer->live, b->sorted[0], (size_t)count * sizeof(int));
    memset(layer->place, -1, (size_t)b->model->stages[k].width * sizeof(int));
    for (int p = 0; p < count; p++)
        layer->place[layer->live[p]] = p;
    layer->count = count;
    layer->version++;
}
