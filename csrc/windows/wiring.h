/* Which weight joins which slots, between some neurons of one site and the sites that they read. */
#ifndef RD_WIRING_H
#define RD_WIRING_H

#include "windows/workspace.h"

/* The live neurons that are read at one site. */
typedef struct {
    int site, count;
    rd_pin *pins;
} rd_link;

/* One term. If all the neurons read the same sources, each of `own` meets each pin of the links.
 * Otherwise `own` is null, and each pin is one product that names its partner. */
typedef struct rd_wiring {
    rd_pin *own;
    rd_link *links;
    int own_count, link_count;
    double products;
} rd_wiring;

/* Wire each term of stage k. A neuron's slot is its place in the list, and `slots` gives those of
 * the sources. Null if memory runs out. */
rd_wiring *rd_wire(rd_workspace *, rd_hand *, rd_lease *, int k, const int *neurons, int count,
                   const int *slots);

#endif
