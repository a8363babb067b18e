#include "search/search.h"

#include <stdlib.h>
#include <time.h>

#include "windows/sites.h"

rd_search *rd_search_new(const rd_problem *problem, const rd_options *options) {
    rd_search *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    pthread_mutex_init(&s->lock, NULL);
    pthread_cond_init(&s->has_work, NULL);
    pthread_cond_init(&s->has_status, NULL);
    s->memory.limit = options->memory_limit;
    s->arena.memory = &s->memory;
    s->frontier =
        (rd_frontier){.model = &s->model, .memory = &s->memory, .closed_bound = -INFINITY};
    s->waiting = s->threads = options->threads;
    if (rd_model_init(&s->model, &s->arena, problem, options, &s->stop) &&
        rd_add_sites(&s->model, &s->arena)) {
        rd_tally_init(&s->tally, &s->model, &s->arena);
        s->frontier.thresholds = s->tally.thresholds;
        s->workers = RD_ZEROS(&s->arena, options->threads, rd_worker);
    }
    if (!s->arena.failed)
        return s;
    rd_search_free(s);
    return NULL;
}

void rd_search_free(rd_search *s) {
    if (!s)
        return;
    rd_search_stop(s);
    for (int w = 0; w < s->started; w++) {
        rd_node_free(&s->memory, s->workers[w].origin);
        rd_diver_free(&s->workers[w].diver);
    }
    rd_frontier_free(&s->frontier);
    rd_release(&s->memory, s->tally.proof.items);
    rd_arena_release(&s->arena);
    pthread_cond_destroy(&s->has_status);
    pthread_cond_destroy(&s->has_work);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

bool rd_search_add(rd_search *s, int root, const uint32_t *path, int depth, const double *bounds) {
    rd_node *node = rd_frontier_reserve(&s->frontier, 1)
                        ? rd_node_new(&s->model, &s->memory, root, path, depth, bounds)
                        : NULL;
    if (!node)
        return false;
    node->counted = s->model.options.depth >= 0 && depth > 0 &&
                    rd_node_open_cases(&s->model, node, s->tally.thresholds) == 0;
    rd_frontier_push(&s->frontier, node);
    return true;
}

void rd_search_recall(rd_search *s, const double *reached) {
    for (int c = 0; c < s->model.question->case_count; c++)
        s->tally.reached[c] = fmax(s->tally.reached[c], reached[c]);
    rd_tally_update_thresholds(&s->tally, &s->model);
}

/* ---- The workers. Functions here are called with the lock held, but for `work`. ---- */

static void *work(void *argument);

static bool is_finished(const rd_search *s) {
    return s->busy == 0 && rd_frontier_size(&s->frontier) == 0;
}

static void fail(rd_search *s) {
    s->failed = true;
    s->stop = true;
    pthread_cond_broadcast(&s->has_work);
    pthread_cond_broadcast(&s->has_status);
}

/* Threads start only once there is a box for them, so an easy query pays for one. Its workspace is
 * taken on the caller's thread, whose heap has pages at hand. Only the first must start. */
static void start_worker(rd_search *s) {
    rd_worker *worker = &s->workers[s->started];
    worker->search = s;
    if (rd_diver_init(&worker->diver, &s->model, &s->memory, (uint64_t)s->started) &&
        pthread_create(&worker->thread, NULL, work, worker) == 0) {
        s->started++;
        return;
    }
    rd_diver_free(&worker->diver);
    s->waiting -= s->threads - s->started;
    s->threads = s->started;
    if (s->started == 0)
        fail(s);
}

static bool take_box(rd_search *s, rd_worker *worker) {
    while (!s->stop && !is_finished(s)) {
        if (s->tally.nodes < s->model.options.most_nodes)
            worker->origin = rd_frontier_pop(&s->frontier, s->tally.nodes);
        if (worker->origin) {
            s->busy++;
            s->waiting--;
            if (rd_frontier_size(&s->frontier) == 0)
                return true;
            if (s->started > s->busy)
                pthread_cond_signal(&s->has_work);
            else if (s->started < s->threads)
                start_worker(s);
            return true;
        }
        pthread_cond_wait(&s->has_work, &s->lock);
    }
    return false;
}

/* Replace the worker's origin by what its dive made of it: wholly, or not at all. */
static bool hand_back(rd_search *s, rd_worker *worker) {
    rd_diver *d = &worker->diver;
    size_t proof_words = d->tally.proof.count;
    if (!rd_frontier_reserve(&s->frontier, (size_t)d->height) ||
        (proof_words &&
         !rd_list_reserve(&s->tally.proof, &s->memory, proof_words, sizeof(uint32_t))))
        return false;
    rd_tally_merge(&s->tally, &s->model, &s->memory, &d->tally);
    for (int at = 0; at < d->height; at++)
        rd_frontier_push(&s->frontier, d->stack[at]);
    d->height = 0;
    rd_node_free(&s->memory, worker->origin);
    worker->origin = NULL;
    s->busy--;
    s->waiting++;
    s->has_news |= d->has_news;
    if (is_finished(s))
        pthread_cond_broadcast(&s->has_work);
    if (is_finished(s) || d->has_news)
        pthread_cond_broadcast(&s->has_status);
    return true;
}

static void *work(void *argument) {
    rd_worker *worker = argument;
    rd_search *s = worker->search;
    bool ok = true;
    rd_reset_floating_point();

    pthread_mutex_lock(&s->lock);
    while (ok && take_box(s, worker)) {
        rd_tally_catch_up(&worker->diver.tally, &s->model, &s->tally);
        pthread_mutex_unlock(&s->lock);
        ok = rd_dive(&worker->diver, worker->origin, &s->waiting);
        pthread_mutex_lock(&s->lock);
        ok = ok && hand_back(s, worker);
    }
    if (!ok)
        fail(s);
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

/* ---- Control ---- */

void rd_search_start(rd_search *s) {
    pthread_mutex_lock(&s->lock);
    if (s->started == 0 && !s->stop)
        start_worker(s);
    pthread_mutex_unlock(&s->lock);
}

static rd_status status_of(const rd_search *s) {
    if (is_finished(s))
        return RD_FINISHED;
    return s->failed ? RD_OUT_OF_MEMORY : s->has_news ? RD_NEWS : RD_RUNNING;
}

rd_status rd_search_wait(rd_search *s, double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long long nanoseconds = until.tv_nsec + (long long)(fmin(fmax(seconds, 0), 3600) * 1e9);
    until.tv_sec += (time_t)(nanoseconds / 1000000000);
    until.tv_nsec = (long)(nanoseconds % 1000000000);

    pthread_mutex_lock(&s->lock);
    while (status_of(s) == RD_RUNNING && !pthread_cond_timedwait(&s->has_status, &s->lock, &until))
        continue;
    rd_status status = status_of(s);
    s->has_news = false;
    pthread_mutex_unlock(&s->lock);
    return status;
}

void rd_search_stop(rd_search *s) {
    pthread_mutex_lock(&s->lock);
    s->stop = true;
    pthread_cond_broadcast(&s->has_work);
    pthread_mutex_unlock(&s->lock);
    for (; s->joined < s->started; s->joined++)
        pthread_join(s->workers[s->joined].thread, NULL);
}
