/* The open boxes that no worker holds, within a budget of memory. The caller holds the lock.
 *
 * Boxes wait in a heap, worst first. Once their caches fill half the budget, new boxes go on a
 * stack, which is depth-first search and so stays short. Every so often the stack is emptied into
 * the heap without its caches, so that the search returns to the worst box and cannot sink for good
 * into one corner. When the boxes themselves fill the other half, that stops too.
 *
 * A bound is narrowed only by its worst box, so there the lesser boxes give up their caches
 * instead, and the stack is used only once the boxes fill their half. */
#ifndef RD_FRONTIER_H
#define RD_FRONTIER_H

#include "search/node.h"

typedef struct {
    double priority;
    rd_node *node;
} rd_entry;

typedef struct {
    const rd_model *model;
    rd_memory *memory;
    const double *thresholds;
    double closed_bound; /* the largest bound of a closed case in any box that has waited here */
    rd_list heap, stack; /* of rd_entry */
    size_t node_bytes, cache_bytes; /* in the heap */
    uint64_t last_return;           /* the node count when the heap was last consulted */
} rd_frontier;

/* After a successful reserve, that many pushes cannot fail. */
bool rd_frontier_reserve(rd_frontier *, size_t more);
void rd_frontier_push(rd_frontier *, rd_node *);

/* Null if it is empty. `nodes` is the search's count of bounded boxes. */
rd_node *rd_frontier_pop(rd_frontier *, uint64_t nodes);

static inline size_t rd_frontier_size(const rd_frontier *f) {
    return f->heap.count + f->stack.count;
}
const rd_node *rd_frontier_at(const rd_frontier *, size_t index);

double rd_frontier_largest_bound(const rd_frontier *);
void rd_frontier_free(rd_frontier *);

#endif
