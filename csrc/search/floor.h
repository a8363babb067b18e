/* The floor: the bound at a single point, which rounding and noise alone keep above the value
 * there. A case that stays open at a point can never close around it, so its threshold rises to
 * what can be attained, and the search ends instead of splitting for ever. */
#ifndef RD_FLOOR_H
#define RD_FLOOR_H

#include "search/attack.h"
#include "search/prover.h"

/* Bound the corner of the node that the prover has just bounded, in place of that node's box.
 * Returns whether a case stays open there, which then goes into the tally. */
bool rd_measure_floor(rd_prover *, rd_attacker *, rd_tally *, const rd_node *);

#endif
