/* The cheapest bounds: those that the outputs' own ranges give. */
#ifndef RD_RANGES_H
#define RD_RANGES_H

#include "passes/bounder.h"

/* Lower the open cases' bounds by what is known of the last stage, however little that is. The
 * caller must have ruled out an overflow. While a proof is being recorded, this does nothing where
 * a checker might not follow. */
void rd_bound_by_ranges(rd_bounder *);

/* Interval arithmetic through every stage. Returns whether it got past the last. */
bool rd_interval_pass(rd_bounder *);

#endif
