/* Bounding one box, by the passes and the tuning that policy.h chooses. */
#ifndef RD_PROVER_H
#define RD_PROVER_H

#include "search/node.h"

typedef struct {
    double bound;
    int c;
} rd_ranked_case;

/* Nothing is allocated per box but the box's cache. */
typedef struct {
    rd_bounder bounder;
    rd_list *proof; /* where the hints that close a case go, or null */
    bool tuned;     /* the last box was, so the tuner has its worst case's slack */

    /* These two are allocated when the first box is tuned. */
    rd_tuner tuner;
    rd_ranked_case *ranking;
} rd_prover;

bool rd_prover_init(rd_prover *, const rd_model *, rd_memory *, rd_list *proof);
void rd_prover_free(rd_prover *);

/* Improve the bounds of the node's open cases. `reached` is the largest value of each case seen so
 * far. Returns false if the work was cut short; the node's bounds hold even then, but they and the
 * bounder's findings say nothing of what the box allows. */
bool rd_bound_node(rd_prover *, rd_node *, const double *thresholds, const double *reached);

/* Like rd_bound_node for a single point, in float64: what no amount of splitting could improve on.
 */
bool rd_bound_point(rd_prover *, rd_node *, const double *point, const double *thresholds);

#endif
