/* The geometry of a problem: each stage's neurons, parted into sites.
 *
 * A site is the neurons that read, and are read by, the same places: in an image, one pixel's
 * channels. Sites are found from the stencils' taps, so strides, dilations, groups, pads, layouts
 * and reordered channels need no case of their own. Any partition is sound; a good one is fast. */
#ifndef RD_SITES_H
#define RD_SITES_H

#include "passes/model.h"

enum { RD_LARGEST_SITE = 128 };

typedef struct {
    int first, end;             /* its sites, counted over all stages */
    int last_reader;            /* a stage */
    int longest_sum;            /* the largest fan_in among its readers */
    double reader_width;        /* its readers' neurons */
    double reader_reach;        /* the same, each counted once for every site that it reads here */
    double later_products;      /* in all later stages */
    const double *(*matrix)[3]; /* for each term W_A, W_B and their difference; null for zero */
} rd_floor;

typedef struct rd_sites {
    rd_floor *floors; /* one for each stage */
    int count;
    int *start;   /* site s has the neurons from start[s] up to start[s + 1] in `neurons` */
    int *neurons; /* each by its index in its stage. Sites that lie close are listed close. */
    int *site_of; /* for each neuron, counted over all stages */
} rd_sites;

/* Give a new model its `sites`, if passes on windows are the cheaper. False if memory runs out. */
bool rd_add_sites(rd_model *, rd_arena *);

/* Whether several neurons share each list of taps, as in a convolution that is not depthwise. */
static inline bool rd_shares_taps(const rd_stage *stage, const rd_term *term) {
    return term->taps && stage->width / 3 >= term->tap_lists;
}

#endif
