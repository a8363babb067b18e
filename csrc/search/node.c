#include "search/node.h"

static size_t bytes_at_depth(const rd_model *model, int depth) {
    return sizeof(rd_node) + (size_t)model->question->case_count * sizeof(double) +
           (size_t)(depth + 1) * sizeof(uint32_t); /* with room for one more decision */
}

rd_node *rd_node_new(const rd_model *model, rd_memory *memory, int root, const uint32_t *path,
                     int depth, const double *bounds) {
    int cases = model->question->case_count;
    rd_node *node = rd_allocate(memory, bytes_at_depth(model, depth));
    if (!node)
        return NULL;
    *node = (rd_node){
        .root = root, .depth = depth, .precise = model->options.precise, .tuned_case = -1};
    node->path = (uint32_t *)(node->bounds + cases);
    for (int step = 0; step < depth; step++)
        node->path[step] = path[step];
    for (int c = 0; c < cases; c++)
        node->bounds[c] = bounds && !isnan(bounds[c]) ? bounds[c] : INFINITY;
    return node;
}

/* Every copy is allocated at its source's depth, and so has room for the decision of a child. */
static rd_node *copy_without_cache(const rd_model *model, rd_memory *memory, const rd_node *node) {
    rd_node *copy = rd_node_new(model, memory, node->root, node->path, node->depth, node->bounds);
    if (copy) {
        copy->precise = node->precise;
        copy->counted = node->counted;
        copy->repeats = node->repeats;
        copy->tuned_case = node->tuned_case;
    }
    return copy;
}

rd_node *rd_node_take(const rd_model *model, rd_memory *memory, rd_node *node) {
    rd_node *heir = copy_without_cache(model, memory, node);
    if (heir) {
        heir->neurons = node->neurons;
        heir->tuning = node->tuning;
        node->neurons = NULL;
        node->tuning = NULL;
    }
    return heir;
}

/* A cache is optional, so a copy that fails, or that a stop cuts short, is no failure. */
static void *duplicate(const rd_model *model, rd_memory *memory, const void *cache, size_t bytes) {
    char *copy = cache ? rd_allocate(memory, bytes) : NULL;
    for (size_t at = 0; at < bytes && copy; at += RD_BATCH_BYTES) {
        if (rd_stopped(model)) {
            rd_release(memory, copy);
            return NULL;
        }
        memcpy(copy + at, (const char *)cache + at,
               bytes - at < RD_BATCH_BYTES ? bytes - at : RD_BATCH_BYTES);
    }
    return copy;
}

rd_node *rd_node_child(const rd_model *model, rd_memory *memory, rd_node *parent, uint32_t decision,
                       int side) {
    rd_node *child =
        side ? rd_node_take(model, memory, parent) : copy_without_cache(model, memory, parent);
    if (!child)
        return NULL;
    if (!side) {
        size_t count = (size_t)model->neurons;
        child->neurons = duplicate(model, memory, parent->neurons, count * sizeof(rd_neuron));
        child->tuning = duplicate(model, memory, parent->tuning, rd_tuning_bytes(model));
    }
    child->repeats = 0;
    child->path[child->depth++] = decision | (uint32_t)side;
    if (rd_decision_split(decision) == RD_ON_CASE) {
        for (int c = 0; c < model->question->case_count; c++) {
            if ((c == rd_decision_index(decision)) == (side == 1))
                child->bounds[c] = -INFINITY;
        }
    }
    return child;
}

bool rd_node_box(const rd_model *model, const rd_node *node, rd_range *box) {
    for (int i = 0; i < model->inputs; i++)
        box[i] = rd_root_range(model, node->root, i);
    for (int step = 0; step < node->depth; step++) {
        if (rd_decision_split(node->path[step]) != RD_ON_INPUT)
            continue;
        int i = rd_decision_index(node->path[step]);
        double cut = rd_centre(box[i]);
        if (rd_decision_side(node->path[step]))
            box[i].lo = rd_is_whole(model, i) ? fmin(floor(cut) + 1, box[i].hi) : cut;
        else
            box[i].hi = rd_is_whole(model, i) ? floor(cut) : cut;
    }
    return rd_shrink(model, node->root, box);
}

void rd_node_forget(rd_memory *memory, rd_node *node) {
    rd_release(memory, node->neurons);
    rd_release(memory, node->tuning);
    node->neurons = NULL;
    node->tuning = NULL;
}

void rd_node_free(rd_memory *memory, rd_node *node) {
    if (node)
        rd_node_forget(memory, node);
    rd_release(memory, node);
}

size_t rd_node_bytes(const rd_model *model, const rd_node *node) {
    return bytes_at_depth(model, node->depth) + 64; /* and what allocators and lists add */
}

size_t rd_cache_bytes(const rd_model *model, const rd_node *node) {
    return (node->neurons ? (size_t)model->neurons * sizeof(rd_neuron) : 0) +
           (node->tuning ? rd_tuning_bytes(model) : 0);
}

double rd_node_largest_bound(const rd_model *model, const rd_node *node) {
    double largest = -INFINITY;
    for (int c = 0; c < model->question->case_count; c++)
        largest = rd_max(largest, node->bounds[c]);
    return largest;
}

int rd_node_open_cases(const rd_model *model, const rd_node *node, const double *thresholds) {
    int open = 0;
    for (int c = 0; c < model->question->case_count; c++)
        open += rd_is_open(node->bounds[c], thresholds[c]);
    return open;
}
