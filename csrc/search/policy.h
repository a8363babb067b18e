/* Which passes a box gets, in which precision, and whether it is tuned. Any answer is sound. */
#ifndef RD_POLICY_H
#define RD_POLICY_H

#include "passes/tighten.h"
#include "search/node.h"

/* Before the main pass. */
rd_effort rd_effort_for(const rd_model *, const rd_node *);
bool rd_keeps_ranges(const rd_bounder *, const rd_node *, rd_effort);
bool rd_intervals_pay(const rd_model *, const rd_node *, rd_effort);
bool rd_filter_pays(const rd_model *, rd_effort);

/* What a pass on windows may spend, and whether it gives up once that has run out. */
double rd_window_capacity(const rd_model *, const rd_node *);
bool rd_halves_soon(const rd_model *, const rd_node *);

/* After the main pass. `reached` is the largest value of each case seen so far. */
bool rd_float32_falls_short(const rd_bounder *, const rd_node *, const double *reached);
bool rd_float32_may_have_failed(const rd_bounder *, const rd_node *);
bool rd_ranges_may_win(const rd_model *, rd_effort);
bool rd_tuning_pays(const rd_bounder *, const rd_node *);
bool rd_tunes_inner_ranges(const rd_bounder *, const rd_node *);

/* How much of the distance that the worst case allows is in its row, and not in its threshold. */
double rd_allowance_in_row(const rd_bounder *);

/* Whether a costlier pass over the same box comes before any split. */
bool rd_should_repeat(const rd_bounder *, const rd_node *);

#endif
