/* What the passes on windows know of one box, site by site, and the threads that work on it.
 *
 * A form describes a quantity as centre + the sum of generator * e, to within `rest`. Each
 * generator has one e in [-1, 1] for the whole network, which depends on the input and the noise.
 * It is born at an input or at a neuron that adds an error, and a site holds it only if the site's
 * receptive field holds that birthplace. */
#ifndef RD_WORKSPACE_H
#define RD_WORKSPACE_H

#include "passes/bounder.h"
#include "support/parallel.h"
#include "support/pool.h"
#include "windows/sites.h"

/* With this many inputs or fewer, their generators last through the pass, and guide the splits. */
enum { RD_LASTING_INPUTS = 32 };

/* Forms, summaries and rows come in two parts: for A's side (z, later a), and for the difference.
 */
enum { RD_OWN, RD_CHANGE };

typedef struct {
    double centre, rest;
    double swing; /* at least the sum of its generators' magnitudes */
} rd_form;

/* RD_LANES generators at one site, as they enter A and B; null is zero. Those of the difference are
 * what is between the two, which spares a third product. In a shared stage both are one block. */
typedef struct {
    int id;
    rd_slot *in[2];
} rd_bundle;

/* The lanes of a summary: all that one interval product carries beside the generators. B's lanes
 * are zero in the RD_OWN part, so that the product for delta gives W_B b there. */
enum {
    RD_FORM_CENTRE,
    RD_RANGE_CENTRE,
    RD_B_CENTRE,
    RD_FORM_REST = RD_LANES / 2,
    RD_RANGE_RADIUS,
    RD_B_RADIUS,
    RD_RANGE_MASS
};

typedef struct {
    /* The forward pass. A slot is a place in `neurons`. */
    int count, *neurons;
    rd_form (*forms)[2];
    struct rd_plan *plans;
    rd_bundle *bundles; /* by rising id */
    int bundle_count;
    int births[2], first_birth[2]; /* of generators, by the first part that they enter */
    rd_slot *summary[2];           /* of the outputs */
    double largest;                /* magnitude among the outputs */

    /* The backward pass, which has slots of its own: the live neurons, bent ones first. */
    int live, bent;
    double *planes, underflow;
    struct rd_wiring *wiring;
} rd_site;

/* Backward rows' coefficients of a site's a (or b), and of its d. Both are null until they get
 * there. */
typedef struct {
    rd_slot *on[2];
    int previous; /* the site of the same stage that they came to before, or -1 */
} rd_visit;

/* One thread's own memory, on cache lines of its own. */
typedef struct {
    _Alignas(64) rd_lease scratch; /* rewound after each turn */
    rd_lease pass;
    rd_lease *stages; /* each ends once the last reader of that stage is done */
    int *link_of;     /* per site, -1 between uses */
    rd_visit *visits;
    int *last_visited; /* per stage */
    double products;   /* a running count, in slots */
} rd_hand;

typedef struct rd_workspace {
    rd_bounder *bounder;
    const rd_model *model;
    const rd_sites *map;
    const rd_bundle_kernels *kernels;
    rd_pool pool;
    rd_hand hands[RD_MOST_HANDS];
    int hand_count;

    rd_site *sites;
    int *forward_slot, *backward_slot; /* per neuron, counted over all stages; -1 if it is dead */
    int *chosen;                       /* room for a list of one stage's neurons */
    double *thresholds;                /* room for one per case */
    float *slopes; /* of the last objectives' bounds, in each input; RD_LANES side by side */

    /* The pass at hand. */
    double budget;    /* in products of slots, for generators and again for rows; 0 for intervals */
    bool is_thorough; /* it has more than a first pass's capacity, so any gain is worth its rows */
    int stage;
    int bundles;    /* born so far */
    int first_held; /* no lower id is still held, but those that last */
    int lasting;    /* bundles with lower ids are never merged into the rests */
    int input_of_lane[RD_LASTING_INPUTS];
    bool has_merged; /* some generators, or errors that should have become ones */
    int next_try[3]; /* per quantity: rows gained nothing, and wait for this stage */
    double row_work; /* that backward rows have done so far, in products of slots */
    double row_cost; /* of the last bundle of rows that was counted */
} rd_workspace;

/* Null if memory runs out. */
rd_workspace *rd_workspace_new(rd_bounder *);
void rd_workspace_free(rd_workspace *);

/* Give back all that the last pass took, and begin another at the input. */
void rd_workspace_reset(rd_workspace *, double capacity);

/* Run a loop on as many threads as are idle and as its `work`, in products of slots, is worth.
 * If the pass must stop afterwards, some turns may have been left out or left unfinished. */
typedef void rd_job(rd_workspace *, rd_hand *, int index, const void *context);
void rd_share(rd_workspace *, int first, int end, double work, rd_job *, const void *context);

/* The same, over the sites of the stage at hand, with this much work for each neuron. */
void rd_each_site(rd_workspace *, double work, rd_job *, const void *context);

static inline bool rd_is_cut_short(const rd_workspace *w) {
    return rd_must_stop(w->bounder) || atomic_load_explicit(&w->pool.failed, memory_order_relaxed);
}

/* Empty a site of the stage at hand, with room for this many neurons. Null if memory runs out. */
rd_site *rd_open_site(rd_workspace *, rd_hand *, int site, int count);

/* The most bundles that a site's own generators of both kinds can enter. */
static inline size_t rd_room_for_births(int count) { return 2 * (size_t)(count / RD_LANES + 2); }

/* A block of zeros, or null. */
rd_slot *rd_new_block(rd_lease *, int slots);

/* The sum of a slot's lanes. */
static inline double rd_total(const rd_slot *slot) {
    const double *x = slot->lane;
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

/* For each neuron of a site, at least the summed magnitudes of z's, y's and delta's generators in
 * some of its bundles. Null if memory runs out. */
double (*rd_swings(rd_workspace *, rd_hand *, const rd_site *, int first, int end))[3];

#endif
