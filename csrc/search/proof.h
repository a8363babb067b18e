/* The records of a proof, as `rd_snapshot` describes them. These return false if memory runs out.
 */
#ifndef RD_PROOF_H
#define RD_PROOF_H

#include "search/node.h"

bool rd_record_leaf(rd_list *proof, rd_memory *, const rd_node *);

/* The parameters with which the tuner has just closed the node's `tuned_case`. */
bool rd_record_hints(rd_list *proof, rd_memory *, const rd_node *, const rd_tuner *);

#endif
