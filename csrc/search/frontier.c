#include "search/frontier.h"

/* Boxes bounded between returns to the worst one. */
enum { RETURN_PERIOD = 4096 };

/* A proof must close every box in any order, so it keeps this many times fewer caches waiting. */
enum { CACHE_THRIFT = 16 };

static void heap_push(rd_frontier *f, rd_entry entry) {
    rd_entry *heap = f->heap.items;
    size_t at = f->heap.count++;
    for (; at > 0 && heap[(at - 1) / 2].priority < entry.priority; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
    f->node_bytes += rd_node_bytes(f->model, entry.node);
    f->cache_bytes += rd_cache_bytes(f->model, entry.node);
}

static rd_node *heap_pop(rd_frontier *f) {
    rd_entry *heap = f->heap.items, last = heap[--f->heap.count];
    rd_node *top = heap[0].node;
    size_t at = 0;
    for (size_t child = 1; child < f->heap.count; at = child, child = 2 * child + 1) {
        child += child + 1 < f->heap.count && heap[child + 1].priority > heap[child].priority;
        if (heap[child].priority <= last.priority)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    f->node_bytes -= rd_node_bytes(f->model, top);
    f->cache_bytes -= rd_cache_bytes(f->model, top);
    return top;
}

static bool has_room(const rd_frontier *f, size_t bytes) {
    return bytes < f->model->options.frontier_bytes / 2;
}

/* Make room by dropping the caches of the boxes that rank below the middle of those with one. */
static void thin_caches(rd_frontier *f) {
    rd_entry *heap = f->heap.items;
    double total = 0, count = 0;
    for (size_t at = 0; at < f->heap.count; at++) {
        if (heap[at].node->neurons) {
            total += log(fmax(heap[at].priority, DBL_MIN));
            count++;
        }
    }
    double middle = exp(total / count) * (1 + 0x1p-20);
    for (size_t at = 0; at < f->heap.count; at++) {
        if (heap[at].node->neurons && !(heap[at].priority > middle)) {
            f->cache_bytes -= rd_cache_bytes(f->model, heap[at].node);
            rd_node_forget(f->memory, heap[at].node);
        }
    }
}

bool rd_frontier_reserve(rd_frontier *f, size_t more) {
    return rd_list_reserve(&f->heap, f->memory, more + f->stack.count, sizeof(rd_entry)) &&
           rd_list_reserve(&f->stack, f->memory, more, sizeof(rd_entry));
}

void rd_frontier_push(rd_frontier *f, rd_node *node) {
    rd_entry entry = {-INFINITY, node};
    for (int c = 0; c < f->model->question->case_count; c++) {
        bool open = f->model->options.depth >= 0 || rd_is_open(node->bounds[c], f->thresholds[c]);
        double *largest = open ? &entry.priority : &f->closed_bound;
        *largest = rd_max(*largest, node->bounds[c]);
    }
    if (f->model->question->narrowing && !has_room(f, f->cache_bytes))
        thin_caches(f);
    size_t weight = f->model->question->narrowing ? 1 : CACHE_THRIFT;
    bool fits =
        has_room(f, f->node_bytes) && (!node->neurons || has_room(f, weight * f->cache_bytes));
    if (fits && f->stack.count == 0)
        heap_push(f, entry);
    else
        ((rd_entry *)f->stack.items)[f->stack.count++] = entry;
}

rd_node *rd_frontier_pop(rd_frontier *f, uint64_t nodes) {
    rd_entry *stack = f->stack.items;
    while (f->stack.count > 0 && nodes - f->last_return >= RETURN_PERIOD &&
           has_room(f, f->node_bytes)) {
        rd_entry entry = stack[--f->stack.count];
        rd_node_forget(f->memory, entry.node);
        heap_push(f, entry);
    }
    if (f->stack.count > 0)
        return stack[--f->stack.count].node;
    f->last_return = nodes;
    return f->heap.count > 0 ? heap_pop(f) : NULL;
}

const rd_node *rd_frontier_at(const rd_frontier *f, size_t index) {
    const rd_entry *heap = f->heap.items, *stack = f->stack.items;
    return index < f->heap.count ? heap[index].node : stack[index - f->heap.count].node;
}

double rd_frontier_largest_bound(const rd_frontier *f) {
    const rd_entry *heap = f->heap.items, *stack = f->stack.items;
    double largest = rd_max(f->closed_bound, f->heap.count > 0 ? heap[0].priority : -INFINITY);
    for (size_t index = 0; index < f->stack.count; index++)
        largest = rd_max(largest, stack[index].priority);
    return largest;
}

void rd_frontier_free(rd_frontier *f) {
    for (size_t index = 0; index < rd_frontier_size(f); index++)
        rd_node_free(f->memory, (rd_node *)rd_frontier_at(f, index));
    rd_release(f->memory, f->heap.items);
    rd_release(f->memory, f->stack.items);
}
