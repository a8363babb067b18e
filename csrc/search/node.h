/* A box in the search tree, with what is known of it. */
#ifndef RD_NODE_H
#define RD_NODE_H

#include "tune/tuning.h"

typedef struct {
    int root, depth;
    bool precise;    /* float32 fell short here or above */
    bool counted;    /* it, or a box around it, has been counted as closed */
    uint8_t repeats; /* of the pass over this very box, each with more capacity */
    uint32_t *path;

    /* A cache, inherited from the parent. Without it a pass starts afresh. */
    rd_neuron *neurons;
    rd_tuning *tuning;
    int tuned_case;

    /* For each case, an upper bound on its value in the box; minus infinity where the case is not
     * this box's concern. `rd_question` says what it means for a case of several members. */
    double bounds[];
} rd_node;

static inline uint32_t rd_decision(rd_split split, int index) {
    return (uint32_t)index << 3 | (uint32_t)split << 1;
}
static inline int rd_decision_index(uint32_t decision) { return (int)(decision >> 3); }
static inline rd_split rd_decision_split(uint32_t decision) {
    return (rd_split)(decision >> 1 & 3);
}
static inline int rd_decision_side(uint32_t decision) { return (int)(decision & 1); }

/* Null `bounds` means that nothing is known. These return null when memory runs out. */
rd_node *rd_node_new(const rd_model *, rd_memory *, int root, const uint32_t *path, int depth,
                     const double *bounds);

/* The same box, which takes over the cache. */
rd_node *rd_node_take(const rd_model *, rd_memory *, rd_node *);

/* One side of a decision. Side 0 copies the cache; side 1, made last, takes it over. */
rd_node *rd_node_child(const rd_model *, rd_memory *, rd_node *parent, uint32_t decision, int side);

/* The range of each input in the node's box, shrunk by its root's halfspaces. Returns false if
 * that shows it to be empty. */
bool rd_node_box(const rd_model *, const rd_node *, rd_range *box);

void rd_node_forget(rd_memory *, rd_node *);
void rd_node_free(rd_memory *, rd_node *);

size_t rd_node_bytes(const rd_model *, const rd_node *);
size_t rd_cache_bytes(const rd_model *, const rd_node *);

double rd_node_largest_bound(const rd_model *, const rd_node *);
int rd_node_open_cases(const rd_model *, const rd_node *, const double *thresholds);

#endif
