/* The native core of reludiff: bounds on two paired networks, and a threaded search over boxes.
 *
 * The core never gives a verdict. It gives, for each case of the question, an upper bound that
 * holds on the settled boxes and one that holds on the open ones, and the two sets always cover
 * what was added. The caller compares those bounds with the threshold.
 *
 * Every array that a problem points to is borrowed, and must outlive the search. */
#ifndef RELUDIFF_H
#define RELUDIFF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    double lo, hi;
} rd_range;

/* ---- The pair of networks ---- */

enum { RD_A, RD_B, RD_DELTA };

/* The activations. All but the first two are curves, with a descriptor in relax/activation.c. */
typedef enum {
    RD_LINEAR,
    RD_RELU,
    RD_SIGMOID,
    RD_TANH,
    RD_SOFTPLUS,
    RD_GELU,
    RD_GELU_TANH,
    RD_SILU,
    RD_MISH,
    RD_HARDSWISH,
    RD_ELU,
    RD_SOFTSIGN,
    RD_SQUARE,
    RD_EXP,
    RD_LOG,
    RD_RECIPROCAL,
    RD_SQRT,
    RD_RSQRT,
    RD_ERF,
    RD_SIN,
    RD_COS
} rd_kind;

/* Null past the last kind. */
const char *rd_kind_name(int kind);

/* Both networks' linear maps of one earlier stage. A null `weights` is the zero map.
 * Dense (`taps` is null): neuron i has the weights [i * fan_in, (i + 1) * fan_in).
 * Stencil: it has kernel `kernel_of[i]` on the list of taps `taps_of[i]`; a tap of -1 reads 0. */
typedef struct {
    int source, fan_in, kernel_count, tap_lists;
    const double *weights[2];
    const int32_t *taps, *kernel_of, *taps_of;
} rd_term;

/* A bounded error on a stage's sums, as `Noise` in the Python package defines it.
 * A null `absolute` means that there is none. */
typedef struct {
    double of_terms, of_sum, terms_limit, sum_limit, unit, roundings, shift, step;
    const double *absolute, *bias_magnitude;
} rd_noise;

/* In a `shared` stage the two networks never differ. Stage 0 is the input: shared, with no terms.
 */
typedef struct {
    int width, term_count;
    rd_kind kind;
    bool shared;
    const rd_term *terms;
    const double *bias[2];
    rd_noise noise[2];
    const rd_range *known[2]; /* if not null, where each noisy sum lies whenever the network runs */
} rd_stage;

/* ---- The question ---- */

/* Row r is g_r = offset[r] + the sum, over its entries e, of on_a[e] * A[output[e]] and
 * on_delta[e] * (B - A)[output[e]]. A case is a list of members, each naming a row. Its value is
 * the least of its hard members' rows and of -log(sum of exp(-g)) over its soft members.
 *
 * A bound b on a case of several members shows by its sign whether the value can reach 0. If they
 * are all hard and their weights add up to 1, the value is also at most b + |b| / 2^20: the
 * multipliers keep that total but for float32's rounding, and the least row is at most their mean.
 */
typedef struct {
    int row_count, case_count;
    const int32_t *row_start, *output;
    const double *on_a, *on_delta, *offset;
    const int32_t *case_start, *member_row;
    const uint8_t *member_is_soft;
    const double *member_weight; /* a first guess at the Lagrange multipliers */

    /* A box is settled once every case's bound is below `threshold`, which must be 0 if any case
     * has several members. With `narrowing`, the threshold of each `group` of consecutive cases
     * rises to 1 + gap times the largest value that one of them reached. */
    double threshold, gap;
    bool narrowing;
    int group;
} rd_question;

/* ---- The region ---- */

typedef enum { RD_EVALUATED, RD_UNFINISHED, RD_FAILED } rd_evaluated;

/* Evaluate the networks themselves at every point of a finite box, on the caller's thread. Gives
 * for each case a bound, a value that is reached, and the place of its point when the last input
 * counts fastest. A failure ends the search as a lack of memory does. */
typedef rd_evaluated rd_evaluate(void *context, int root, const rd_range *box, double *bounds,
                                 double *reached, double *places);

typedef struct {
    const uint8_t *is_whole; /* per input: it takes whole numbers only. Null if none does. */
    rd_evaluate *evaluate;   /* may be null */
    void *context;
    double few, most;   /* of points: a box that gets no pass, and one that is evaluated at once */
    bool is_exhaustive; /* go on to the points, even where rounding keeps every bound open */
    bool rounds;        /* the values that the attack finds are not the networks' own */
} rd_grid;

/* A root holds only the points of its box where each of its rows, offset[r] + the sum over the
 * row's entries e of weight[e] * x[input[e]], is at least 0. A null `root_start` means that none
 * has any. The points that a search gives may miss a row by 2^-40 of the size of its terms on the
 * root. */
typedef struct {
    const int32_t *root_start, *row_start, *input;
    const double *weight, *offset;
} rd_halfspaces;

typedef struct {
    int stage_count, root_count;
    const rd_stage *stages;
    const double *lower, *upper; /* the root boxes, one row each */
    rd_halfspaces halfspaces;
    rd_grid grid;
    rd_question question;
} rd_problem;

/* ---- Options ---- */

/* The BLAS routines sgemm and dgemm, with Fortran's calling convention and 32-bit integers. */
typedef void rd_gemm(char *, char *, int *, int *, int *, void *, void *, int *, void *, int *,
                     void *, void *, int *);

typedef enum {
    RD_COMBINED, /* the backward pass, with every aid that pays */
    RD_FORWARD,  /* symbolic intervals, split by the gradient: ReluDiff and ReluVal */
    RD_BACKWARD  /* back-substitution alone: DeepPoly */
} rd_method;

typedef enum { RD_SPLIT_EITHER, RD_SPLIT_INPUTS, RD_SPLIT_NEURONS } rd_branching;

typedef enum { RD_IF_THEY_PAY, RD_NEVER, RD_ALWAYS } rd_choice;

typedef struct {
    rd_method method;
    rd_branching branching;
    rd_choice windows; /* whether RD_COMBINED runs the passes on windows */
    double capacity;   /* of a first pass on windows; see windows/pass.h */
    int threads;
    int depth; /* split every box exactly this deep; negative to split as needed */
    int kernel;
    bool attack, record_proof;
    bool precise;          /* float64 from the start, and not only where float32 falls short */
    uint64_t most_nodes;   /* past this, the threads rest and the other boxes stay open */
    size_t frontier_bytes; /* past this, the search goes depth first */
    size_t memory_limit;   /* past this, an allocation fails */
    rd_gemm *gemm[2];      /* float32 and float64, for wide layers; may be null */
} rd_options;

/* The kernels that this processor can run, slowest first; null past the last. */
const char *rd_kernel_name(int kernel);

/* ---- Boxes ---- */

/* A box is a root and a path of decisions, each `index << 3 | split << 1 | side`.
 *
 *   split          index                              side 0           side 1
 *   RD_ON_INPUT    an input                           its lower half   its upper half
 *   RD_ON_A, _B    a neuron, counted over all stages  its sum <= 0     its sum >= 0
 *   RD_ON_CASE     a case                             that case alone  the others
 *
 * An input is halved at 0.5 * lower + 0.5 * upper, and a whole one just after that point.
 * Halfspaces play no part in where that is. Neurons are counted from the inputs on. */
typedef enum { RD_ON_INPUT, RD_ON_A, RD_ON_B, RD_ON_CASE } rd_split;

enum { RD_MAX_DEPTH = 4095 };

/* One pass over one box. Gives three ranges per neuron (A's sum, B's, their difference) and one
 * bound per case. Returns false if memory ran out. */
bool rd_bound_once(const rd_problem *, const rd_options *, int root, const uint32_t *path,
                   int depth, rd_range *ranges, double *bounds);

/* ---- The search ---- */

typedef struct rd_search rd_search;

typedef enum {
    RD_RUNNING,
    RD_NEWS, /* a point may violate the question, or rounding alone reaches the threshold */
    RD_FINISHED,
    RD_OUT_OF_MEMORY
} rd_status;

typedef struct {
    uint64_t nodes;
    double proved;  /* the share of one root that has closed, summed over the roots */
    double reached; /* the largest value of a case at a point */
    double bound;   /* the largest bound of a case, settled or open */
    double floor;   /* the largest bound at a single point that is not below the threshold */
    double busy_seconds;
} rd_progress;

/* A consistent copy of a search. The arrays come from malloc; rd_snapshot_free releases them.
 *
 * `proof` is a stream of records: root, depth, case, the path, and unless the case is -1 (a leaf,
 * where the default relaxation closed what was left), the hints that closed that case there: one
 * float32 multiplier per member, a count, and for each counted neuron its index and the six
 * float32 fields of `rd_tuning` in tune/single_row.h. */
typedef struct {
    rd_progress progress;
    double *settled, *open, *reached; /* per case */
    uint64_t *closed_at_depth;
    int deepest;
    double *depth_bounds; /* (depth + 1) x cases, with a fixed depth */
    double *witnesses;    /* slots x inputs; case c uses slot c % (slots - 1), the floor the last */
    int32_t *witness_roots; /* -1 for an empty slot */
    int witness_count;
    uint32_t *boxes; /* for each open box: root, depth, path */
    double *box_bounds;
    size_t box_count, box_words;
    uint32_t *proof;
    size_t proof_words;
} rd_snapshot;

/* Those that return null or false do so when memory runs out. */
rd_search *rd_search_new(const rd_problem *, const rd_options *);
void rd_search_free(rd_search *);

/* Before the start: add a box with the bounds known for it, and values reached in earlier runs. */
bool rd_search_add(rd_search *, int root, const uint32_t *path, int depth, const double *bounds);
void rd_search_recall(rd_search *, const double *reached);

void rd_search_start(rd_search *);
rd_status rd_search_wait(rd_search *, double seconds);
void rd_search_stop(rd_search *); /* for good; the threads end within a fraction of a second */

rd_progress rd_search_progress(rd_search *);

/* With `take_boxes`, the snapshot lists the open boxes and takes the proof recorded so far. */
bool rd_search_snapshot(rd_search *, bool take_boxes, rd_snapshot *);
void rd_snapshot_free(rd_snapshot *);

#endif
