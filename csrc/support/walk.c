/* The variables are the moves, each as the share of it that is taken, and after them the faces'
 * values in units of their swings. There is a column for each move. The variable in a column stands
 * at 0, and raising it never lowers the cost. A move that is in no column has a row of the table,
 * which gives it in terms of the columns. A face gets such a row only while it is being mended, so
 * the work follows the faces that bind, however many others there are. */
#include "support/walk.h"

#include <math.h>
#include <string.h>

enum { MOST_TABLE_SIZE = 1 << 21, STEPS_PER_FACE = 8 };
static const double LEAST_OVERSHOOT = 1e-10, LEAST_PIVOT = 1e-11;

/* A face that cannot be mended by so little is taken for the other side of an equality. */
static const double MOST_LEEWAY = 1e-9;

/* A column that can mend the row at hand: at what cost per unit, and by how much at most. */
typedef struct rd_candidate {
    double price, supply;
    int column;
} candidate;

/* A row has a number per column, and then its value. */
typedef struct {
    rd_walk *walk;
    const rd_group *group;
    int columns, rows;
    double leeway; /* a face's violation that is let pass */
} dictionary;

rd_walk rd_walk_new(const rd_halfspaces *halfspaces, int inputs, int faces, rd_arena *arena) {
    size_t moves = 2 * (size_t)inputs, rows = (size_t)faces < moves ? (size_t)faces : moves;
    size_t affordable = MOST_TABLE_SIZE / moves;
    size_t table_size = ((rows < affordable ? rows : affordable) + 2) * (moves + 1);
    return (rd_walk){.halfspaces = halfspaces,
                     .place = RD_TAKE(arena, inputs, int),
                     .moves = RD_TAKE(arena, moves, rd_move),
                     .point = RD_TAKE(arena, inputs, double),
                     .multipliers = RD_TAKE(arena, faces, double),
                     .starts = RD_TAKE(arena, inputs, double),
                     .costs = RD_TAKE(arena, moves + 1, double),
                     .row = RD_TAKE(arena, moves + 1, double),
                     .table = RD_TAKE(arena, table_size, double),
                     .in_column = RD_TAKE(arena, moves, int),
                     .column_of = RD_TAKE(arena, moves, int),
                     .in_table = RD_TAKE(arena, moves, int),
                     .table_row_of = RD_TAKE(arena, moves, int),
                     .candidates = RD_TAKE(arena, moves, candidate),
                     .table_size = table_size};
}

static double *table_row(const dictionary *d, int r) {
    return d->walk->table + (size_t)r * (size_t)(d->columns + 1);
}

static bool is_move(const dictionary *d, int variable) { return variable < d->columns; }

static double position(const dictionary *d, int j) {
    const rd_walk *w = d->walk;
    if (w->column_of[j] >= 0)
        return w->moves[j].from;
    double share = fmin(fmax(table_row(d, w->table_row_of[j])[d->columns], 0), 1);
    return (1 - share) * w->moves[j].from + share * w->moves[j].to;
}

static void set_point(const dictionary *d) {
    rd_walk *w = d->walk;
    for (int p = 0, count = d->group->input_count; p < count; p++) {
        double second = w->ways == 2 ? position(d, count + p) - w->starts[p] : 0;
        w->point[d->group->inputs[p]] = position(d, p) + second;
    }
}

/* Measure a move from its other end. */
static void turn_round(rd_move *move) { *move = (rd_move){move->to, move->from, move->cost}; }

/* ---- The row to mend ---- */

typedef struct {
    int variable; /* -1 if nothing is violated */
    double value, tolerance;
} violation;

static violation most_violated(const dictionary *d) {
    const rd_walk *w = d->walk;
    violation worst = {-1, 0, 0};
    for (int r = 0; r < d->rows; r++) {
        double share = table_row(d, r)[d->columns], value = fmin(share, 1 - share);
        if (value < fmin(worst.value, -LEAST_OVERSHOOT))
            worst = (violation){w->in_table[r], value, LEAST_OVERSHOOT};
    }
    if (worst.variable >= 0)
        return worst; /* the point is cut to the box, so the faces' values there would mislead */
    for (int f = 0; f < d->group->face_count; f++) {
        rd_face face = d->group->faces[f];
        double value = rd_halfspace_at(w->halfspaces, face.row, w->point);
        if (value < -face.tolerance && value / face.swing < fmin(worst.value, -d->leeway))
            worst = (violation){d->columns + f, value / face.swing, face.tolerance / face.swing};
    }
    return worst;
}

static void add_multiple(const dictionary *d, double *into, double factor, const double *row) {
    for (int j = 0; j <= d->columns && factor != 0; j++)
        into[j] += factor * row[j];
}

static void write_face(const dictionary *d, rd_face face) {
    rd_walk *w = d->walk;
    const rd_halfspaces *h = w->halfspaces;
    RD_EACH_WEIGHT(h, face.row, e) {
        for (int j = w->place[h->input[e]]; j >= 0 && j < d->columns; j += d->group->input_count) {
            double factor = h->weight[e] * (w->moves[j].to - w->moves[j].from) / face.swing;
            if (w->column_of[j] >= 0)
                w->row[w->column_of[j]] += factor;
            else
                add_multiple(d, w->row, factor, table_row(d, w->table_row_of[j]));
        }
    }
}

/* The move leaves the table, and is measured from the end that it has overshot. */
static void take_move(dictionary *d, int j) {
    rd_walk *w = d->walk;
    int r = w->table_row_of[j], last = --d->rows;
    bool is_past_the_end = table_row(d, r)[d->columns] > 1;
    add_multiple(d, w->row, is_past_the_end ? -1 : 1, table_row(d, r));
    if (is_past_the_end)
        turn_round(&w->moves[j]);
    memmove(table_row(d, r), table_row(d, last), (size_t)(d->columns + 1) * sizeof(double));
    w->in_table[r] = w->in_table[last];
    w->table_row_of[w->in_table[r]] = r;
}

static void write_row(dictionary *d, violation v) {
    memset(d->walk->row, 0, (size_t)(d->columns + 1) * sizeof(double));
    if (is_move(d, v.variable))
        take_move(d, v.variable);
    else
        write_face(d, d->group->faces[v.variable - d->columns]);
    d->walk->row[d->columns] = v.value;
}

/* ---- One step ---- */

static int list_candidates(const dictionary *d) {
    rd_walk *w = d->walk;
    int count = 0;
    for (int j = 0; j < d->columns; j++) {
        double slope = w->row[j], supply = is_move(d, w->in_column[j]) ? slope : INFINITY;
        if (slope > LEAST_PIVOT)
            w->candidates[count++] = (candidate){fmax(w->costs[j], 0) / slope, supply, j};
    }
    return count;
}

static void swap(candidate *x, candidate *y) {
    candidate kept = *x;
    *x = *y;
    *y = kept;
}

/* Buy `need` from the cheapest first. Returns the place of the last seller, with those that sell
 * out put before it, or -1 if all together have too little. This is quickselect, by supply. */
static int last_seller(candidate *c, int count, double need) {
    for (int first = 0, end = count; first < end;) {
        double price = c[(first + end) / 2].price, cheaper = 0;
        int equal = first, dearer = end;
        for (int at = first; at < dearer;) {
            if (c[at].price < price) {
                cheaper += c[at].supply;
                swap(&c[equal++], &c[at++]);
            } else if (c[at].price > price) {
                swap(&c[at], &c[--dearer]);
            } else {
                at++;
            }
        }
        if (equal > first && cheaper >= need) {
            end = equal;
            continue;
        }
        for (need -= cheaper, first = equal; first < dearer; need -= c[first++].supply) {
            if (c[first].supply >= need)
                return first;
        }
    }
    return -1;
}

static void flip_in(const dictionary *d, double *row, int column) {
    row[d->columns] += row[column];
    row[column] = -row[column];
}

/* Take all of a column's move. */
static void flip(const dictionary *d, int column) {
    rd_walk *w = d->walk;
    turn_round(&w->moves[w->in_column[column]]);
    flip_in(d, w->row, column);
    flip_in(d, w->costs, column);
    for (int r = 0; r < d->rows; r++)
        flip_in(d, table_row(d, r), column);
}

static void substitute(const dictionary *d, double *into, int column) {
    double factor = into[column];
    into[column] = 0;
    add_multiple(d, into, factor, d->walk->row);
}

/* The row's variable takes a column, and the row comes to define the one that was there. */
static void pivot(dictionary *d, int variable, int column) {
    rd_walk *w = d->walk;
    double factor = -1 / w->row[column];
    w->row[column] = -1;
    for (int j = 0; j <= d->columns; j++)
        w->row[j] *= factor;
    substitute(d, w->costs, column);
    for (int r = 0; r < d->rows; r++)
        substitute(d, table_row(d, r), column);
    int freed = w->in_column[column];
    w->in_column[column] = variable;
    if (is_move(d, variable))
        w->column_of[variable] = column;
    if (is_move(d, freed)) {
        w->column_of[freed] = -1;
        w->in_table[w->table_row_of[freed] = d->rows] = freed;
        memcpy(table_row(d, d->rows++), w->row, (size_t)(d->columns + 1) * sizeof(double));
    }
}

/* ---- The whole walk ---- */

static void add_multiplier(const dictionary *d, int variable, double size) {
    int f = variable - d->columns;
    if (f >= 0 && size > 0)
        d->walk->multipliers[f] += size / d->group->faces[f].swing;
}

static dictionary begin(rd_walk *w, const rd_group *group) {
    dictionary d = {w, group, w->ways * group->input_count, 0, 0};
    for (int j = 0; j < d.columns; j++) {
        w->in_column[j] = w->column_of[j] = j;
        w->costs[j] = w->moves[j].cost;
    }
    w->costs[d.columns] = 0;
    for (int p = 0; p < group->input_count; p++)
        w->point[group->inputs[p]] = w->starts[p] = w->moves[p].from;
    memset(w->multipliers, 0, (size_t)group->face_count * sizeof(double));
    return d;
}

bool rd_find_walk(rd_walk *w, const rd_group *group, double most_work) {
    dictionary d = begin(w, group);
    size_t length = (size_t)d.columns + 1;
    for (int step = 0; step < STEPS_PER_FACE * (group->face_count + 1) && most_work > 0; step++) {
        violation v = most_violated(&d);
        if (v.variable < 0 || (size_t)(d.rows + 1) * length > w->table_size)
            break;
        write_row(&d, v);
        int seller = last_seller(w->candidates, list_candidates(&d), -v.value - v.tolerance / 2);
        if (seller < 0 && !is_move(&d, v.variable) && -v.value < MOST_LEEWAY) {
            d.leeway = -2 * v.value;
            continue;
        }
        if (seller < 0) {
            add_multiplier(&d, v.variable, 1);
            for (int j = 0; j < d.columns; j++)
                add_multiplier(&d, w->in_column[j], -w->row[j]);
            return false;
        }
        for (int at = 0; at < seller; at++)
            flip(&d, w->candidates[at].column);
        pivot(&d, v.variable, w->candidates[seller].column);
        set_point(&d);
        most_work -= (double)length * (d.rows + 4) + group->weight_count;
    }
    for (int j = 0; j < d.columns; j++)
        add_multiplier(&d, w->in_column[j], w->costs[j]);
    return true;
}
