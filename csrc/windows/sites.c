#include "windows/sites.h"

#include <string.h>

#define EACH_TERM(stage)                                                                           \
    for (const rd_term *term = (stage)->terms; term != (stage)->terms + (stage)->term_count; term++)

typedef struct {
    const rd_model *model;
    rd_sites *sites;
    uint64_t *keys; /* per neuron; those with equal keys share a site */
    int *queue;     /* each stage's neurons, in the order in which later stages first read them */
    int *queued;    /* how many, per stage */
    bool *is_queued;
    int *table, *labels, *sizes; /* scratch for one stage */
} survey;

static const int32_t *taps_of(const rd_term *term, int list) {
    return term->taps + (size_t)list * (size_t)term->fan_in;
}

/* ---- Keys ---- */

/* Multiplying by the golden ratio spreads low bits upwards, and the shifts bring them back. */
static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 31) * 0x9E3779B97F4A7C15u + 1;
    x = (x ^ x >> 29) * 0x9E3779B97F4A7C15u;
    return x ^ x >> 32;
}

static uint64_t key_of_list(int k, int list) {
    return scramble((uint64_t)k << 32 | (uint32_t)list);
}

/* Add to each source neuron's key who reads it: a shared list, or else the reader's own readers. */
static void add_readers(survey *s, int k, const rd_term *term) {
    const rd_stage *stage = &s->model->stages[k];
    const uint64_t *own = s->keys + s->model->layout[k].first;
    uint64_t *source = s->keys + s->model->layout[term->source].first;
    bool by_list = rd_shares_taps(stage, term);
    for (int i = 0; i < (by_list ? term->tap_lists : stage->width); i++) {
        const int32_t *taps = taps_of(term, by_list ? i : term->taps_of[i]);
        uint64_t key = by_list ? key_of_list(k, i) : scramble(own[i]);
        for (int j = 0; j < term->fan_in; j++) {
            if (taps[j] >= 0)
                source[taps[j]] += key;
        }
    }
}

/* Add to each neuron's key what it reads: a shared list, or else its sources' sites. */
static void add_sources(survey *s, int k, const rd_term *term) {
    const rd_stage *stage = &s->model->stages[k];
    const uint64_t *source = s->keys + s->model->layout[term->source].first;
    uint64_t *own = s->keys + s->model->layout[k].first;
    bool by_list = rd_shares_taps(stage, term);
    for (int i = 0; i < stage->width; i++) {
        const int32_t *taps = taps_of(term, term->taps_of[i]);
        uint64_t key = by_list ? key_of_list(k, term->taps_of[i]) : 0;
        for (int j = 0; j < term->fan_in && !by_list; j++)
            key += taps[j] >= 0 ? source[taps[j]] : 0;
        own[i] = scramble(own[i] + key);
    }
}

static void make_keys(survey *s) {
    for (int k = s->model->last; k > 0; k--) {
        EACH_TERM(&s->model->stages[k]) {
            if (term->taps)
                add_readers(s, k, term);
        }
    }
    for (int k = 1; k <= s->model->last; k++) {
        EACH_TERM(&s->model->stages[k]) {
            if (term->taps)
                add_sources(s, k, term);
        }
    }
}

/* ---- Order ----
 *
 * Stages are sorted from the last to the first, each by when its readers first come to a neuron.
 * Through strides and pools, that lists an image in small squares rather than in long rows. */

static void enqueue(survey *s, int k, int i) {
    int first = s->model->layout[k].first;
    if (i >= 0 && !s->is_queued[first + i]) {
        s->is_queued[first + i] = true;
        s->queue[first + s->queued[k]++] = i;
    }
}

static void enqueue_sources(survey *s, int k, const rd_term *term) {
    const int *neurons = s->sites->neurons + s->model->layout[k].first;
    for (int p = 0, last_list = -1; p < s->model->stages[k].width; p++) {
        int list = term->taps_of[neurons[p]];
        for (int j = 0; j < term->fan_in && list != last_list; j++)
            enqueue(s, term->source, taps_of(term, list)[j]);
        last_list = list;
    }
}

/* Number the stage's keys in the order of its queue, and count their neurons. */
static int label_neurons(survey *s, int k) {
    int first = s->model->layout[k].first, width = s->model->stages[k].width, labels = 0;
    const uint64_t *keys = s->keys + first;
    size_t places = 2 * (size_t)width;
    memset(s->table, -1, places * sizeof(int));
    for (int p = 0; p < width; p++) {
        int i = s->queue[first + p];
        size_t at = (scramble(keys[i]) >> 32) * places >> 32;
        while (s->table[at] >= 0 && keys[s->table[at]] != keys[i])
            at = at + 1 < places ? at + 1 : 0;
        if (s->table[at] < 0) {
            s->table[at] = i;
            s->sizes[labels] = 0;
            s->labels[i] = labels++;
        }
        s->sizes[s->labels[i] = s->labels[s->table[at]]]++;
    }
    return labels;
}

static void sort_stage(survey *s, int k) {
    const rd_stage *stage = &s->model->stages[k];
    for (int i = 0; i < stage->width; i++)
        enqueue(s, k, i);
    int labels = label_neurons(s, k), *next = s->sizes;
    for (int label = 0, start = s->model->layout[k].first; label < labels; label++) {
        int size = s->sizes[label];
        next[label] = start;
        start += size;
    }
    for (int i = 0; i < stage->width; i++)
        s->sites->neurons[next[s->labels[i]]++] = i;
    EACH_TERM(stage) {
        if (term->taps)
            enqueue_sources(s, k, term);
    }
}

static void cut_stage(survey *s, int k) {
    rd_sites *sites = s->sites;
    int first = s->model->layout[k].first, end = first + s->model->stages[k].width;
    const uint64_t *keys = s->keys + first;
    sites->floors[k].first = sites->count;
    for (int p = first; p < end; p++) {
        if (p == first || keys[sites->neurons[p]] != keys[sites->neurons[p - 1]] ||
            p - sites->start[sites->count - 1] == RD_LARGEST_SITE)
            sites->start[sites->count++] = p;
        sites->site_of[first + sites->neurons[p]] = sites->count - 1;
    }
    sites->start[sites->floors[k].end = sites->count] = end;
}

/* ---- What the passes need to know of each stage ---- */

/* The most sites that one of a few neurons of stage k reads through a term. */
static int sites_read(survey *s, int k, const rd_term *term) {
    enum { SAMPLES = 7 };
    const rd_floor *source = &s->sites->floors[term->source];
    const int *site_of = s->sites->site_of + s->model->layout[term->source].first;
    int most = term->taps ? 0 : source->end - source->first, *seen_by = s->labels;
    memset(seen_by, -1, (size_t)(source->end - source->first) * sizeof(int));
    for (int sample = 0; sample < SAMPLES && term->taps; sample++) {
        int count = 0, i = s->model->stages[k].width / SAMPLES * sample;
        const int32_t *taps = taps_of(term, term->taps_of[i]);
        for (int j = 0; j < term->fan_in; j++) {
            if (taps[j] >= 0 && seen_by[site_of[taps[j]] - source->first] != sample) {
                seen_by[site_of[taps[j]] - source->first] = sample;
                count++;
            }
        }
        most = count > most ? count : most;
    }
    return most;
}

static const double *change_of(const rd_term *term, rd_arena *arena) {
    const double *a = term->weights[RD_A], *b = term->weights[RD_B];
    size_t size = (size_t)term->kernel_count * (size_t)term->fan_in;
    if (!a)
        return b;
    if (b && !memcmp(a, b, size * sizeof(double)))
        return NULL;
    double *change = RD_TAKE(arena, size, double);
    for (size_t j = 0; j < size && change; j++)
        change[j] = (b ? b[j] : 0) - a[j];
    return change;
}

static void describe_stage(survey *s, int k, rd_arena *arena) {
    const rd_stage *stage = &s->model->stages[k];
    int fan_in = s->model->layout[k].fan_in;
    rd_floor *floors = s->sites->floors;
    floors[k - 1].later_products = floors[k].later_products + (double)stage->width * fan_in;
    floors[k].matrix =
        rd_arena_take(arena, (size_t)stage->term_count, sizeof *floors->matrix, false);
    for (int t = 0; t < stage->term_count && floors[k].matrix; t++) {
        const rd_term *term = &stage->terms[t];
        floors[k].matrix[t][RD_A] = term->weights[RD_A];
        floors[k].matrix[t][RD_B] = term->weights[RD_B];
        floors[k].matrix[t][RD_DELTA] = change_of(term, arena);
        rd_floor *source = &floors[term->source];
        source->last_reader = source->last_reader > k ? source->last_reader : k;
        source->longest_sum = source->longest_sum > fan_in ? source->longest_sum : fan_in;
        source->reader_width += stage->width;
        source->reader_reach += (double)stage->width * sites_read(s, k, term);
    }
}

static void run_survey(survey *s, rd_arena *arena) {
    make_keys(s);
    for (int k = s->model->last; k >= 0; k--)
        sort_stage(s, k);
    for (int k = 0; k <= s->model->last; k++)
        cut_stage(s, k);
    for (int k = s->model->last; k > 0; k--)
        describe_stage(s, k, arena);
}

static rd_sites *find_sites(const rd_model *model, rd_arena *arena) {
    rd_arena scratch = {.memory = arena->memory};
    rd_sites found = {.floors = RD_ZEROS(arena, model->last + 1, rd_floor),
                      .start = RD_TAKE(arena, model->neurons + 1, int),
                      .neurons = RD_TAKE(arena, model->neurons, int),
                      .site_of = RD_TAKE(arena, model->neurons, int)};
    survey s = {.model = model,
                .sites = RD_TAKE(arena, 1, rd_sites),
                .keys = RD_ZEROS(&scratch, model->neurons, uint64_t),
                .queue = RD_TAKE(&scratch, model->neurons, int),
                .queued = RD_ZEROS(&scratch, model->last + 1, int),
                .is_queued = RD_ZEROS(&scratch, model->neurons, bool),
                .table = RD_TAKE(&scratch, 2 * model->widest, int),
                .labels = RD_TAKE(&scratch, model->widest, int),
                .sizes = RD_TAKE(&scratch, model->widest, int)};
    arena->failed |= scratch.failed;
    if (!arena->failed) {
        *s.sites = found;
        run_survey(&s, arena);
    }
    rd_arena_release(&scratch);
    return arena->failed ? NULL : s.sites;
}

/* Rows as wide as the network cost about its products for each neuron, and a product through a
 * stencil costs them many times as much as one through a matrix. */
static bool windows_pay(const rd_model *model) {
    /* Halfspaces reach the inner ranges through whole rows alone, so those are worth more there. */
    const double least_cost = model->problem.halfspaces.root_start ? 1e9 : 1e7;
    const double least_share = 1.0 / 16;
    enum { LEAST_USES = 4 }; /* of each kernel; a sparse matrix has no windows */
    double in_stencils = 0;
    for (int k = 1; k <= model->last; k++) {
        const rd_stage *stage = &model->stages[k];
        EACH_TERM(stage) {
            if ((double)term->kernel_count * term->fan_in > INT32_MAX)
                return false; /* for a pin's offset */
            if (term->taps && term->fan_in > 1 && stage->width / LEAST_USES >= term->kernel_count)
                in_stencils += (double)stage->width * term->fan_in;
        }
    }
    if (model->options.method != RD_COMBINED || model->options.windows == RD_NEVER)
        return false;
    return model->options.windows == RD_ALWAYS || (in_stencils * model->neurons > least_cost &&
                                                   in_stencils > least_share * model->products);
}

bool rd_add_sites(rd_model *model, rd_arena *arena) {
    if (!windows_pay(model))
        return true;
    model->sites = find_sites(model, arena);
    model->compares |= model->sites != NULL; /* there B's ranges come of A's and delta's */
    for (int k = 1; k <= model->last && model->sites; k++)
        model->layout[k].order = model->sites->neurons + model->layout[k].first;
    return model->sites != NULL;
}
