/* The forward pass through a stage's activations: from forms of its sums to those of its outputs.
 */
#ifndef RD_OUTPUTS_H
#define RD_OUTPUTS_H

#include "windows/workspace.h"

/* Give the input stage forms of its "sums": the box. */
void rd_form_inputs(rd_workspace *);

/* Turn the forms of the stage at hand into its outputs' bundles and summaries. Returns whether more
 * capacity would have kept more generators. */
bool rd_form_outputs(rd_workspace *);

#endif
