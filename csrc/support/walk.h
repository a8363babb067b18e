/* The cheapest walk from a point of a box into some halfspaces: a linear program with sparse rows,
 * by the dual simplex method for bounded variables. It gives hints, and nothing trusts them. */
#ifndef RD_WALK_H
#define RD_WALK_H

#include "reludiff.h"
#include "support/memory.h"

/* A halfspace that passes through the box. */
typedef struct {
    int row;
    double swing;     /* the width of its range on the box */
    double tolerance; /* a violation that rounding alone explains */
} rd_face;

/* Faces that are linked by the inputs that they read, with those inputs. */
typedef struct {
    rd_face *faces;
    int *inputs;
    int face_count, input_count;
    int weight_count; /* of all the faces together */
} rd_group;

/* One way for an input to go, and what going all of it costs. */
typedef struct {
    double from, to, cost;
} rd_move;

typedef struct {
    const rd_halfspaces *halfspaces;

    /* The caller sets these. With two `ways`, an input's second move follows all the first ones,
     * and both start at the same value. */
    int *place;     /* per input: where its group lists it, or -1 if it is in none */
    rd_move *moves; /* which a walk uses up */
    int ways;

    double *point;       /* per input. A walk sets its group's, and reads the others. */
    double *multipliers; /* per face of the group, not negative */

    /* Scratch. */
    double *starts, *costs, *row, *table;
    int *in_column, *column_of, *in_table, *table_row_of;
    struct rd_candidate *candidates;
    size_t table_size;
} rd_walk;

/* For groups of up to so many inputs and faces. Check the arena for failure. */
rd_walk rd_walk_new(const rd_halfspaces *, int inputs, int faces, rd_arena *);

/* Ends after about `most_work` operations, with the multipliers that it has by then. Returns false
 * if no walk seems to exist; the multipliers then combine the faces into one that is never met. */
bool rd_find_walk(rd_walk *, const rd_group *, double most_work);

#define RD_EACH_WEIGHT(halfspaces, row, e)                                                         \
    for (int e = (halfspaces)->row_start[row]; e < (halfspaces)->row_start[(row) + 1]; e++)

static inline double rd_halfspace_at(const rd_halfspaces *h, int row, const double *point) {
    double value = h->offset[row];
    RD_EACH_WEIGHT(h, row, e) { value += h->weight[e] * point[h->input[e]]; }
    return value;
}

#endif
