/* The question's objectives, by backward rows on windows. */
#ifndef RD_WINDOWS_OBJECTIVES_H
#define RD_WINDOWS_OBJECTIVES_H

#include "passes/cases.h"

extern const rd_objective_bounder rd_by_windows;

#endif
