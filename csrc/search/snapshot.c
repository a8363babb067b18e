/* Reading a search, while it runs or after. */
#include <stdlib.h>
#include <string.h>

#include "search/search.h"

static rd_progress progress_of(const rd_search *s) {
    const rd_tally *t = &s->tally;
    rd_progress progress = {t->nodes,  t->proved,
                            -INFINITY, rd_frontier_largest_bound(&s->frontier),
                            t->floor,  t->busy_seconds};
    for (int c = 0; c < s->model.question->case_count; c++) {
        progress.reached = fmax(progress.reached, t->reached[c]);
        progress.bound = rd_max(progress.bound, t->settled[c]);
    }
    for (int w = 0; w < s->started; w++) {
        const rd_node *origin = s->workers[w].origin;
        if (origin)
            progress.bound = rd_max(progress.bound, rd_node_largest_bound(&s->model, origin));
    }
    return progress;
}

rd_progress rd_search_progress(rd_search *s) {
    pthread_mutex_lock(&s->lock);
    rd_progress progress = progress_of(s);
    pthread_mutex_unlock(&s->lock);
    return progress;
}

/* The open boxes are those of the frontier, then the workers' origins, some of which are null. */
static size_t open_places(const rd_search *s) {
    return rd_frontier_size(&s->frontier) + (size_t)s->started;
}

static const rd_node *open_box(const rd_search *s, size_t place) {
    size_t waiting = rd_frontier_size(&s->frontier);
    return place < waiting ? rd_frontier_at(&s->frontier, place)
                           : s->workers[place - waiting].origin;
}

/* A null source gives an array to fill. */
static void *copy(bool *ok, const void *source, size_t count, size_t size) {
    void *result = malloc(count * size + 1);
    *ok &= result != NULL;
    return result && source ? memcpy(result, source, count * size) : result;
}

static bool copy_tally(const rd_search *s, rd_snapshot *out) {
    const rd_tally *t = &s->tally;
    size_t cases = (size_t)s->model.question->case_count, slots = (size_t)t->slots;
    size_t depths = s->model.options.depth < 0 ? 0 : (size_t)s->model.options.depth + 1;
    bool ok = true;
    out->progress = progress_of(s);
    out->settled = copy(&ok, t->settled, cases, sizeof(double));
    out->open = copy(&ok, NULL, cases, sizeof(double));
    out->reached = copy(&ok, t->reached, cases, sizeof(double));
    out->deepest = t->deepest;
    out->closed_at_depth = copy(&ok, t->closed_at_depth, (size_t)t->deepest + 1, sizeof(uint64_t));
    out->depth_bounds = copy(&ok, t->depth_bounds, depths * cases, sizeof(double));
    out->witness_count = t->slots;
    out->witnesses = copy(&ok, t->witnesses, slots * (size_t)s->model.inputs, sizeof(double));
    out->witness_roots = copy(&ok, t->witness_roots, slots, sizeof(int32_t));
    return ok;
}

static void measure_open_boxes(const rd_search *s, rd_snapshot *out) {
    int cases = s->model.question->case_count;
    for (int c = 0; c < cases; c++)
        out->open[c] = -INFINITY;
    for (size_t place = 0; place < open_places(s); place++) {
        const rd_node *node = open_box(s, place);
        if (!node)
            continue;
        for (int c = 0; c < cases; c++)
            out->open[c] = rd_max(out->open[c], node->bounds[c]);
        out->box_count++;
        out->box_words += 2 + (size_t)node->depth;
    }
}

static bool take_open_boxes(rd_search *s, rd_snapshot *out) {
    size_t cases = (size_t)s->model.question->case_count;
    bool ok = true;
    uint32_t *word = out->boxes = copy(&ok, NULL, out->box_words, sizeof(uint32_t));
    double *bounds = out->box_bounds = copy(&ok, NULL, out->box_count * cases, sizeof(double));
    out->proof_words = s->tally.proof.count;
    out->proof = copy(&ok, s->tally.proof.items, out->proof_words, sizeof(uint32_t));
    if (!ok)
        return false;
    s->tally.proof.count = 0;
    for (size_t place = 0; place < open_places(s); place++) {
        const rd_node *node = open_box(s, place);
        if (!node)
            continue;
        *word++ = (uint32_t)node->root;
        *word++ = (uint32_t)node->depth;
        memcpy(word, node->path, (size_t)node->depth * sizeof(uint32_t));
        memcpy(bounds, node->bounds, cases * sizeof(double));
        word += node->depth;
        bounds += cases;
    }
    return true;
}

bool rd_search_snapshot(rd_search *s, bool take_boxes, rd_snapshot *out) {
    memset(out, 0, sizeof *out);
    pthread_mutex_lock(&s->lock);
    bool ok = copy_tally(s, out);
    if (ok)
        measure_open_boxes(s, out);
    ok = ok && (!take_boxes || take_open_boxes(s, out));
    pthread_mutex_unlock(&s->lock);
    if (!ok)
        rd_snapshot_free(out);
    return ok;
}

void rd_snapshot_free(rd_snapshot *snapshot) {
    void *arrays[] = {snapshot->settled,         snapshot->open,
                      snapshot->reached,         snapshot->depth_bounds,
                      snapshot->closed_at_depth, snapshot->witnesses,
                      snapshot->witness_roots,   snapshot->boxes,
                      snapshot->box_bounds,      snapshot->proof};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        free(arrays[i]);
    memset(snapshot, 0, sizeof *snapshot);
}
