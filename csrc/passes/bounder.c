#include "passes/bounder.h"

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
    if (b->model->options.method == RD_FORWARD || b->model->sites)
        return;
    layer->planes = RD_TAKE(&b->arena, width * RD_PLANE_SIZE, double);
    for (int part = 0; part < (stage->shared ? 1 : 2); part++)
        layer->block[part] = RD_TAKE(&b->arena, (width + RD_COLUMN_STEP) * RD_BLOCK_ROWS, double);
    layer->packed = RD_ZEROS(&b->arena, stage->term_count, rd_packed);
    for (int t = 0; t < stage->term_count && layer->packed; t++)
        init_packed(b, &layer->packed[t], stage->width, &stage->terms[t]);
}

rd_output_list rd_output_list_new(const rd_model *model, rd_arena *arena) {
    int outputs = model->stages[model->last].width;
    return (rd_output_list){.neurons = RD_TAKE(arena, outputs, int),
                            .places = RD_TAKE(arena, outputs, int),
                            .is_listed = RD_ZEROS(arena, outputs, bool)};
}

bool rd_bounder_init(rd_bounder *b, const rd_model *model, rd_memory *memory) {
    *b =
        (rd_bounder){.model = model, .arena = {.memory = memory}, .kernels = model->kernels->block};
    rd_arena *arena = &b->arena;
    size_t widest = (size_t)model->widest, outputs = (size_t)model->stages[model->last].width;
    b->box = RD_TAKE(arena, model->inputs, rd_range);
    b->polytope = rd_polytope_new(model, arena);
    b->phase[RD_A] = RD_ZEROS(arena, model->neurons, int8_t);
    b->phase[RD_B] = RD_ZEROS(arena, model->neurons, int8_t);
    b->corner = RD_ZEROS(arena, model->inputs, double);
    b->scores = RD_ZEROS(arena, model->inputs, double);
    b->sorted[0] = RD_TAKE(arena, widest, int);
    b->sorted[1] = RD_TAKE(arena, widest, int);
    b->weighed_source = RD_TAKE(arena, (widest + 8) * RD_WEIGH_ARRAYS, double);
    b->weighed_sums = RD_TAKE(arena, widest * RD_WEIGH_ARRAYS, double);
    b->chosen = RD_TAKE(arena, widest, int);
    b->seeds = RD_TAKE(arena, RD_BLOCK_ROWS * RD_BLOCK_ROWS, double);
    b->votes = RD_TAKE(arena, RD_BLOCK_ROWS, double);
    b->pending = RD_TAKE(arena, model->question->row_count + model->question->case_count, int);
    b->row_bounds = RD_TAKE(arena, model->question->row_count, double);
    b->outputs = rd_output_list_new(model, arena);
    b->on_a = RD_ZEROS(arena, outputs, double);
    b->on_d = RD_ZEROS(arena, outputs, double);
    b->function = RD_TAKE(arena, model->inputs + 1, double);
    b->output_planes = RD_TAKE(arena, outputs * RD_PLANE_SIZE, double);
    b->layers = RD_ZEROS(arena, model->last + 1, rd_layer);
    for (int k = 0; k <= model->last && !arena->failed; k++)
        init_layer(b, k);
    return !arena->failed;
}

void rd_bounder_free(rd_bounder *b) { rd_arena_release(&b->arena); }

void rd_forget_neurons(rd_bounder *b) {
    for (int k = 0; k <= b->model->last; k++) {
        const rd_stage *stage = &b->model->stages[k];
        rd_neuron unknown = {
            {RD_EVERYTHING, RD_EVERYTHING, stage->shared ? (rd_range){0, 0} : RD_EVERYTHING},
            {INFINITY, INFINITY, stage->shared ? 0 : INFINITY},
            {stage->noise[RD_A].absolute ? INFINITY : 0,
             stage->noise[RD_B].absolute ? INFINITY : 0}};
        for (int i = 0; i < stage->width && !rd_stopped_at(b->model, i); i++)
            rd_neurons(b, k)[i] = unknown;
    }
}

void rd_impose_box(rd_bounder *b) {
    for (int i = 0; i < b->model->inputs; i++)
        b->neurons[i].sum[RD_A] = b->neurons[i].sum[RD_B] = b->box[i];
    for (int k = 1; k <= b->model->last && b->has_phases; k++) {
        const rd_stage *stage = &b->model->stages[k];
        for (int i = 0, index = b->model->layout[k].first; i < stage->width; i++, index++) {
            for (int side = RD_A; side <= RD_B; side++) {
                int phase = b->phase[side][index];
                rd_range half = {phase > 0 ? 0 : -INFINITY, phase < 0 ? 0 : INFINITY};
                rd_narrow(&b->neurons[index].sum[side], half);
                if (stage->shared)
                    rd_narrow(&b->neurons[index].sum[!side], half);
            }
        }
    }
}

void rd_note_reads(rd_bounder *b) {
    const rd_model *model = b->model;
    b->is_read[RD_A] = b->is_read[RD_B] = b->is_read[RD_DELTA] = model->compares;
    for (int c = 0; c < model->question->case_count && !model->compares; c++) {
        if (rd_case_is_open(b, c))
            b->is_read[rd_case_side(model->question, c)] = true;
    }
}

void rd_bounder_set_precision(rd_bounder *b, bool precise) {
    for (int k = 0; k <= b->model->last && precise != b->precise; k++)
        b->layers[k].version++;
    b->precise = precise;
    b->kernels = &b->model->kernels->block[precise];
}

static inline int sort_neurons(rd_bounder *b, int k, rd_kind kind, bool has_phases,
                               int *bent_count) {
    const rd_stage *stage = &b->model->stages[k];
    const rd_neuron *neurons = rd_neurons(b, k);
    const int8_t *in_a = b->phase[RD_A] + b->model->layout[k].first;
    const int8_t *in_b = b->phase[RD_B] + b->model->layout[k].first;
    const int *order = b->model->layout[k].order;
    int *bent = b->sorted[0], *straight = b->sorted[1], bents = 0, straights = 0;
    for (int p = 0, width = stage->width; p < width; p++) {
        int i = order[p];
        bool identity = rd_is_identity(kind, &neurons[i]);
        /* A dead neuron drops out, unless a split on it may yet serve as a constraint. */
        bool drops_out = rd_is_dead(kind, &neurons[i]) & !(has_phases && (in_a[i] | in_b[i]));
        bent[bents] = straight[straights] = i;
        bents += !identity & !drops_out;
        straights += identity & !drops_out;
    }
    memcpy(bent + bents, straight, (size_t)straights * sizeof(int));
    *bent_count = bents;
    return bents + straights;
}

/* With constants for the usual case, the loop is a third as long. */
int rd_sort_neurons(rd_bounder *b, int k, int *bent) {
    rd_kind kind = b->model->stages[k].kind;
    return kind == RD_RELU && !b->has_phases ? sort_neurons(b, k, RD_RELU, false, bent)
                                             : sort_neurons(b, k, kind, true, bent);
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

typedef enum { SOUND, EMPTY, MAY_FAIL } stage_state;

/* Ranges hold at every input that meets the path's constraints and the halfspaces, so crossed ends
 * show that none does. Where a runtime may overflow, or a sum leave its curve's domain, even a
 * neuron that nothing reads rules out a proof. */
static stage_state examine(const rd_bounder *b, int k) {
    const rd_stage *stage = &b->model->stages[k];
    bool empty = false, has_domain = !rd_is_defined(stage->kind, RD_EVERYTHING);
    bool may_be_empty = b->has_phases || b->is_cut;
    if (!may_be_empty && !has_domain && !stage->noise[RD_A].absolute &&
        !stage->noise[RD_B].absolute)
        return SOUND;
    for (const rd_neuron *n = rd_neurons(b, k), *end = n + stage->width; n != end; n++) {
        if (!(n->noise[RD_A] < INFINITY && n->noise[RD_B] < INFINITY))
            return MAY_FAIL;
        if (has_domain && rd_may_be_undefined(stage->kind, n))
            return MAY_FAIL;
        for (int q = RD_A; q <= RD_DELTA; q++)
            empty |= may_be_empty && n->sum[q].lo > n->sum[q].hi;
    }
    return empty ? EMPTY : SOUND;
}

void rd_close_all_cases(rd_bounder *b) {
    for (int c = 0; c < b->model->question->case_count; c++)
        b->bounds[c] = -INFINITY;
}

bool rd_accept_stage(rd_bounder *b, int k) {
    /* This comes first, since noise that a stop left unbounded is no overflow. */
    if (rd_must_stop(b))
        return false;
    stage_state state = examine(b, k);
    if (state == EMPTY)
        rd_close_all_cases(b);
    rd_update_live(b, k);
    return state == SOUND;
}
