/* Narrower ranges for the unstable ReLUs, each end by a row with slopes of its own. */
#ifndef RD_INNER_H
#define RD_INNER_H

#include "tune/tuning.h"

/* After a backward pass: whether this is quick, and those ranges are what the bounds rest on. */
bool rd_inner_tuning_pays(const rd_bounder *);

/* Overwrites `scratch`. Returns whether it got past the last stage, as a pass does. */
bool rd_tune_inner_ranges(rd_bounder *, rd_tuner *, rd_tuning *scratch);

#endif
