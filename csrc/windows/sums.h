/* The forward pass through a stage's weights: from its sources' outputs to forms of its sums. */
#ifndef RD_SUMS_H
#define RD_SUMS_H

#include "windows/workspace.h"

/* Make the forms of the stage at hand, before its noise. Narrows its neurons' ranges, and renews
 * their masses and noise. */
void rd_form_sums(rd_workspace *);

/* The relative error of a sum of the products of this many taps, in either part. */
static inline double rd_sum_error(int fan_in) { return rd_gamma(2.0 * fan_in + 16, RD_ROUNDOFF64); }

#endif
