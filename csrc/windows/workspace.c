#include "windows/workspace.h"

/* Starting a thread costs about a tenth of this many products of slots. */
static const double WORK_PER_HAND = 4e5;

/* Every network counts as having this many more products, since a small one is soon done anyway. */
static const double SMALL_NETWORK = 3e6;

static bool add_hand(rd_workspace *w) {
    rd_arena *arena = &w->bounder->arena;
    int stages = w->model->last + 1;
    rd_hand hand = {.scratch = {.pool = &w->pool},
                    .pass = {.pool = &w->pool},
                    .stages = RD_TAKE(arena, stages, rd_lease),
                    .link_of = RD_TAKE(arena, w->map->count, int),
                    .visits = RD_ZEROS(arena, w->map->count, rd_visit),
                    .last_visited = RD_TAKE(arena, stages, int)};
    if (arena->failed)
        return false;
    memset(hand.link_of, -1, (size_t)w->map->count * sizeof(int));
    for (int k = 0; k < stages; k++) {
        hand.stages[k] = hand.pass;
        hand.last_visited[k] = -1;
    }
    w->hands[w->hand_count++] = hand;
    return true;
}

rd_workspace *rd_workspace_new(rd_bounder *b) {
    const rd_model *model = b->model;
    rd_workspace *w = RD_TAKE(&b->arena, 1, rd_workspace);
    if (!w)
        return NULL;
    *w = (rd_workspace){.bounder = b,
                        .model = model,
                        .map = model->sites,
                        .kernels = &model->kernels->bundles,
                        .sites = RD_ZEROS(&b->arena, model->sites->count, rd_site),
                        .forward_slot = RD_TAKE(&b->arena, model->neurons, int),
                        .backward_slot = RD_TAKE(&b->arena, model->neurons, int),
                        .thresholds = RD_TAKE(&b->arena, model->question->case_count, double),
                        .chosen = RD_TAKE(&b->arena, model->widest + 1, int),
                        .slopes = RD_TAKE(&b->arena, (size_t)model->inputs * RD_BLOCK_ROWS, float)};
    if (!add_hand(w))
        return NULL;
    rd_pool_init(&w->pool, b->arena.memory);
    return w;
}

void rd_workspace_free(rd_workspace *w) {
    if (w)
        rd_pool_free(&w->pool);
}

void rd_workspace_reset(rd_workspace *w, double capacity) {
    for (rd_hand *hand = w->hands; hand != w->hands + w->hand_count; hand++) {
        rd_lease_end(&hand->pass);
        for (int k = 0; k <= w->model->last; k++)
            rd_lease_end(&hand->stages[k]);
    }
    w->budget = capacity * (w->model->products + SMALL_NETWORK);
    memset(w->next_try, 0, sizeof w->next_try);
    w->stage = w->bundles = w->first_held = w->lasting = 0;
    w->is_thorough = capacity > w->model->options.capacity;
    w->has_merged = false;
    w->row_work = w->row_cost = 0;
}

/* The threads that have no box are divided among those that have one. */
static int hands_at_hand(const rd_bounder *b) {
    int threads = b->model->options.threads;
    int idle = b->idle ? atomic_load_explicit(b->idle, memory_order_relaxed) : threads - 1;
    int hands = idle < threads ? threads / (threads - idle) : threads;
    return hands < RD_MOST_HANDS ? hands : RD_MOST_HANDS;
}

typedef struct {
    rd_workspace *workspace;
    rd_job *job;
    const void *context;
    int first;
} shared_job;

static void take_turn(void *argument, int hand, int index) {
    const shared_job *s = argument;
    if (rd_is_cut_short(s->workspace))
        return;
    s->job(s->workspace, &s->workspace->hands[hand], s->first + index, s->context);
    rd_lease_rewind(&s->workspace->hands[hand].scratch);
}

void rd_share(rd_workspace *w, int first, int end, double work, rd_job *job, const void *context) {
    int hands = (int)fmin(hands_at_hand(w->bounder), 1 + work / WORK_PER_HAND);
    while (w->hand_count < hands) {
        if (!add_hand(w))
            return;
    }
    rd_parallel(hands, end - first, take_turn, &(shared_job){w, job, context, first});
    w->bounder->arena.failed |= w->pool.failed;
}

void rd_each_site(rd_workspace *w, double work, rd_job *job, const void *context) {
    const rd_floor *floor = &w->map->floors[w->stage];
    rd_share(w, floor->first, floor->end, work * w->model->stages[w->stage].width, job, context);
}

rd_site *rd_open_site(rd_workspace *w, rd_hand *hand, int s, int count) {
    rd_lease *lease = &hand->stages[w->stage];
    rd_site *site = &w->sites[s];
    *site = (rd_site){.neurons = RD_LEASE(lease, count, int),
                      .forms = rd_lease_take(lease, (size_t)count * sizeof *site->forms)};
    return site->neurons && site->forms ? site : NULL;
}

rd_slot *rd_new_block(rd_lease *lease, int slots) {
    rd_slot *block = RD_LEASE(lease, slots, rd_slot);
    return block ? memset(block, 0, (size_t)slots * sizeof *block) : NULL;
}

double (*rd_swings(rd_workspace *w, rd_hand *hand, const rd_site *site, int first, int end))[3] {
    static const rd_slot zeros[RD_LARGEST_SITE];
    rd_slot *sums = rd_new_block(&hand->scratch, 3 * site->count);
    double (*swings)[3] = rd_lease_take(&hand->scratch, (size_t)site->count * sizeof *swings);
    if (!sums || !swings)
        return NULL;
    for (const rd_bundle *bundle = site->bundles + first; bundle != site->bundles + end; bundle++) {
        const rd_slot *z = bundle->in[RD_A], *y = bundle->in[RD_B];
        w->kernels->add_magnitudes(sums, z ? z : zeros, y ? y : zeros, site->count);
    }
    double growth = 1 + 2 * rd_gamma(end - first + RD_LANES, RD_ROUNDOFF64);
    for (int p = 0; p < site->count; p++) {
        for (int q = RD_A; q <= RD_DELTA; q++)
            swings[p][q] = rd_total(&sums[3 * p + q]) * growth;
    }
    return swings;
}
