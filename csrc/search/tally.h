/* What a search has established, apart from its open boxes. A worker fills one of its own, and
 * adds it to the search's in one step when it hands its boxes back. */
#ifndef RD_TALLY_H
#define RD_TALLY_H

#include "search/node.h"

typedef struct {
    uint64_t nodes;
    double proved, floor, busy_seconds;

    /* Per case. */
    double *settled;    /* the largest bound of a box that will not be split */
    double *reached;    /* the largest value at a point */
    double *attainable; /* the least bound worth asking for, given the rounding at some point */
    double *thresholds; /* what follows from the question and those two */

    uint64_t *closed_at_depth;
    int deepest;
    double *depth_bounds;

    /* Cases share the slots, and each keeps its best point. The last is for the floor's point. */
    int slots;
    double *witnesses, *witness_values;
    int32_t *witness_roots;

    rd_list proof;
} rd_tally;

/* Check the arena for failure after these two. */
double *rd_minus_infinities(rd_arena *, size_t count);
void rd_tally_init(rd_tally *, const rd_model *, rd_arena *);

void rd_tally_update_thresholds(rd_tally *, const rd_model *);

/* Count a box that has been bounded and will be split. Only a fixed depth has anything to count. */
void rd_tally_note_split(rd_tally *, const rd_model *, rd_node *);

/* The only way that a box leaves the search, closed or not: its bounds go into the tally. Returns
 * false if memory runs out for its record in the proof. */
bool rd_tally_settle(rd_tally *, const rd_model *, rd_memory *, rd_node *);

/* Take over what another tally knows of the cases. */
void rd_tally_catch_up(rd_tally *, const rd_model *, const rd_tally *other);

/* Move the counts and the proof of `part` into `whole`, whose proof must have room. */
void rd_tally_merge(rd_tally *whole, const rd_model *, rd_memory *, rd_tally *part);

/* Keep a point if it is the best of its slot. */
void rd_tally_offer(rd_tally *, const rd_model *, int slot, double value, int root,
                    const double *point);

#endif
