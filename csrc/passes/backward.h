/* The backward pass: each stage's ranges, and then the cases, by rows that are substituted back to
 * the input. planes.c has the argument for its soundness. */
#ifndef RD_BACKWARD_H
#define RD_BACKWARD_H

#include "passes/tighten.h"

/* In float64 if `precise`. Returns whether the pass got past the last stage. */
bool rd_backward_pass(rd_bounder *, rd_effort, bool precise);

#endif
