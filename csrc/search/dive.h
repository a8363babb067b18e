/* A short depth-first search below one box, by one thread, without the lock. */
#ifndef RD_DIVE_H
#define RD_DIVE_H

#include "search/attack.h"
#include "search/branch.h"
#include "search/grid.h"

enum { RD_DIVE_LENGTH = 64 };

typedef struct {
    const rd_model *model;
    rd_arena *arena; /* the bounder's, so that a failure anywhere ends its pass */
    rd_prover prover;
    rd_brancher brancher;
    rd_attacker attacker;
    rd_evaluator evaluator;
    rd_tally tally;
    rd_node *stack[3 * RD_DIVE_LENGTH + 1]; /* the boxes that the dive leaves open */
    int height;
    const double *thresholds; /* below which a box is not split */
    uint64_t splits, attacks;
    bool has_news;
} rd_diver;

bool rd_diver_init(rd_diver *, const rd_model *, rd_memory *, uint64_t seed);
void rd_diver_free(rd_diver *);

/* Bound and split a copy of `origin` for a while, ending early while `waiting` is not zero. The
 * tally's settled boxes and the stack then cover the origin. If memory runs out it returns false,
 * and they must not be used. */
bool rd_dive(rd_diver *, rd_node *origin, const atomic_int *waiting);

#endif
