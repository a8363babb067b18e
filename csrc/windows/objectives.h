/* The question's objectives, by backward rows on windows. */
#ifndef RD_WINDOWS_OBJECTIVES_H
#define RD_WINDOWS_OBJECTIVES_H

#include "windows/workspace.h"

/* Improve the open cases with the largest bounds, as many as the budget allows. Returns whether
 * any was left out. */
bool rd_bound_worst_cases(rd_workspace *);

#endif
