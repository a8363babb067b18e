/* Soundness. Every halfspace g is at least 0 on the polytope. So for any multipliers m that are not
 * negative, c * x <= c * x + sum(m * g(x)) there, and the right side is a linear function, whose
 * largest value on the box is read off its coefficients. `excess` is that value less the largest
 * one of c * x, and so it may be added to any bound that includes the latter. Groups share no free
 * input, so their excesses add up. With c = 0, a negative excess shows that no point is left. */
#include "passes/polytope.h"

#include "support/rounding.h"

/* Shrinking goes on while it takes this share off some range. */
enum { MOST_ROUNDS = 16 };
static const double WORTHWHILE_SHARE = 1.0 / 16;

/* A violation of this share of a halfspace's terms is not worth mending. */
static const double TOLERANCE = 0x1p-46;

/* The operations that a walk may take for one group: for each row, and for a box or a point. */
static const double ROW_WORK = 0x1p21, POINT_WORK = 0x1p26;

rd_polytope *rd_polytope_new(const rd_model *model, rd_arena *arena) {
    const rd_halfspaces *h = &model->problem.halfspaces;
    rd_polytope *p = h->root_start ? RD_TAKE(arena, 1, rd_polytope) : NULL;
    if (!p)
        return NULL;
    int inputs = model->inputs, most = 0;
    for (int root = 0; root < model->problem.root_count; root++) {
        int rows = h->root_start[root + 1] - h->root_start[root];
        most = rows > most ? rows : most;
    }
    *p = (rd_polytope){.model = model,
                       .groups = RD_TAKE(arena, most, rd_group),
                       .faces = RD_TAKE(arena, most, rd_face),
                       .inputs = RD_TAKE(arena, inputs, int),
                       .slopes = RD_TAKE(arena, inputs, double),
                       .walk = rd_walk_new(h, inputs, most, arena),
                       .unsorted = RD_TAKE(arena, most, rd_face),
                       .leaders = RD_TAKE(arena, inputs, int),
                       .group_of = RD_TAKE(arena, inputs, int),
                       .sums = RD_TAKE(arena, inputs, double),
                       .centre = RD_TAKE(arena, inputs, double)};
    return p;
}

/* ---- One halfspace at a time ---- */

/* A halfspace's values on a box before rounding is paid for, and the magnitudes of its terms. */
typedef struct {
    rd_range values;
    double size;
} extent;

static extent extent_of(const rd_halfspaces *h, int row, const rd_range *box) {
    extent x = {{h->offset[row], h->offset[row]}, fabs(h->offset[row])};
    RD_EACH_WEIGHT(h, row, e) {
        double weight = h->weight[e];
        rd_range range = box[h->input[e]];
        x.values.lo += weight * (weight > 0 ? range.lo : range.hi);
        x.values.hi += weight * (weight > 0 ? range.hi : range.lo);
        x.size += fabs(weight) * rd_magnitude(range);
    }
    return x;
}

/* A halfspace is at most `room` at its best corner. An input that moves from there by more than
 * room / |weight| makes it negative, wherever the others are. */
static bool shrink_by_row(const rd_model *model, int row, rd_range *box, bool *goes_on) {
    const rd_halfspaces *h = &model->problem.halfspaces;
    extent x = extent_of(h, row, box);
    double terms = h->row_start[row + 1] - h->row_start[row] + 2;
    double room = x.values.hi + (2 * rd_gamma(terms, RD_ROUNDOFF64) * x.size + RD_TINY);
    if (room < 0)
        return false;
    RD_EACH_WEIGHT(h, row, e) {
        rd_range *range = &box[h->input[e]], allowed = RD_EVERYTHING;
        double reach = room / fabs(h->weight[e]), width = rd_width(*range);
        if (!(reach < width))
            continue;
        if (h->weight[e] > 0)
            allowed.lo = rd_below(range->hi - reach, fabs(range->hi) + reach);
        else
            allowed.hi = rd_above(range->lo + reach, fabs(range->lo) + reach);
        if (rd_is_whole(model, h->input[e]))
            allowed = (rd_range){ceil(allowed.lo) + 0, floor(allowed.hi)}; /* and never -0 */
        rd_narrow(range, allowed);
        *goes_on |= rd_width(*range) < (1 - WORTHWHILE_SHARE) * width;
    }
    return true;
}

/* The rows are those of `faces`, or if that is null, those from `first` on. */
static bool shrink(const rd_model *model, const rd_face *faces, int first, int count,
                   rd_range *box) {
    bool goes_on = true;
    for (int round = 0; round < MOST_ROUNDS && goes_on; round++) {
        goes_on = false;
        for (int r = 0; r < count; r++) {
            if (!shrink_by_row(model, faces ? faces[r].row : first + r, box, &goes_on))
                return false;
        }
    }
    return true;
}

bool rd_shrink(const rd_model *model, int root, rd_range *box) {
    const int32_t *starts = model->problem.halfspaces.root_start;
    return !starts || shrink(model, NULL, starts[root], starts[root + 1] - starts[root], box);
}

bool rd_shrink_by_group(const rd_model *model, const rd_group *group, rd_range *box) {
    return shrink(model, group->faces, 0, group->face_count, box);
}

/* ---- Groups ---- */

static int leader_of(rd_polytope *p, int i) {
    while (p->leaders[i] != i)
        i = p->leaders[i] = p->leaders[p->leaders[i]];
    return i;
}

/* Put the free inputs of a row under one leader, and return it. */
static int link_inputs(rd_polytope *p, int row) {
    const rd_halfspaces *h = p->walk.halfspaces;
    int leader = -1;
    RD_EACH_WEIGHT(h, row, e) {
        int i = h->input[e];
        if (p->box[i].lo == p->box[i].hi)
            continue;
        if (p->leaders[i] < 0)
            p->leaders[i] = i;
        leader = leader < 0 ? leader_of(p, i) : leader;
        p->leaders[leader_of(p, i)] = leader;
    }
    return leader;
}

/* Leaving a halfspace out is always sound. */
static int list_faces(rd_polytope *p, int root) {
    const rd_halfspaces *h = p->walk.halfspaces;
    int count = 0;
    for (int row = h->root_start[root]; row < h->root_start[root + 1]; row++) {
        extent x = extent_of(h, row, p->box);
        rd_face face = {row, rd_width(x.values), TOLERANCE * x.size};
        if (x.values.lo < -face.tolerance && face.swing > 0 && link_inputs(p, row) >= 0)
            p->unsorted[count++] = face;
    }
    return count;
}

static rd_group *group_under(rd_polytope *p, int leader) {
    if (p->group_of[leader] < 0)
        p->groups[p->group_of[leader] = p->group_count++] = (rd_group){.face_count = 0};
    return &p->groups[p->group_of[leader]];
}

/* Count each group's faces and inputs, or with `fills`, also put them in its lists. */
static void deal(rd_polytope *p, int faces, bool fills) {
    const int32_t *starts = p->walk.halfspaces->row_start;
    for (int f = 0; f < faces; f++) {
        int row = p->unsorted[f].row;
        rd_group *group = group_under(p, link_inputs(p, row));
        if (fills)
            group->faces[group->face_count] = p->unsorted[f];
        group->face_count++;
        group->weight_count += starts[row + 1] - starts[row];
    }
    for (int i = 0; i < p->model->inputs; i++) {
        if (p->leaders[i] < 0)
            continue;
        rd_group *group = group_under(p, leader_of(p, i));
        if (fills)
            group->inputs[p->walk.place[i] = group->input_count] = i;
        group->input_count++;
    }
}

void rd_polytope_enter(rd_polytope *p, int root, const rd_range *box) {
    p->box = box;
    p->group_count = p->input_count = 0;
    for (int i = 0; i < p->model->inputs; i++) {
        p->leaders[i] = p->group_of[i] = p->walk.place[i] = -1;
        p->walk.point[i] = box[i].lo;
    }
    int faces = list_faces(p, root);
    deal(p, faces, false);
    rd_face *next = p->faces;
    for (rd_group *group = p->groups; group != p->groups + p->group_count; group++) {
        rd_group counted = *group;
        *group = (rd_group){.faces = next, .inputs = p->inputs + p->input_count};
        next += counted.face_count;
        p->input_count += counted.input_count;
    }
    deal(p, faces, true);
}

/* ---- All of a group's halfspaces at once ---- */

/* For the walk's multipliers, rounded up; null `slopes` are 0. No product passes through more than
 * `terms` roundings, and one that underflows goes on to multiply no more than `reach`. */
static double excess(rd_polytope *p, const rd_group *group, const double *slopes) {
    const rd_halfspaces *h = p->walk.halfspaces;
    double total = 0, size = 0, reach = 1;
    double terms = 4.0 + group->input_count + group->face_count + group->weight_count;
    for (int at = 0; at < group->input_count; at++)
        p->sums[at] = slopes ? slopes[group->inputs[at]] : 0;
    for (int f = 0; f < group->face_count; f++) {
        double multiplier = p->walk.multipliers[f];
        int row = group->faces[f].row;
        if (!(multiplier > 0))
            continue;
        total += multiplier * h->offset[row];
        size += multiplier * fabs(h->offset[row]);
        RD_EACH_WEIGHT(h, row, e) {
            int i = h->input[e];
            double weight = multiplier * h->weight[e];
            if (p->walk.place[i] >= 0)
                p->sums[p->walk.place[i]] += weight;
            else
                total += weight * p->box[i].lo; /* a fixed input */
            size += fabs(weight) * rd_magnitude(p->box[i]);
            reach += rd_magnitude(p->box[i]);
        }
    }
    for (int at = 0; at < group->input_count; at++) {
        rd_range x = p->box[group->inputs[at]];
        double before = slopes ? slopes[group->inputs[at]] : 0, after = p->sums[at];
        total += after * (after > 0 ? x.hi : x.lo) - before * (before > 0 ? x.hi : x.lo);
        size += 2 * fabs(before) * rd_magnitude(x);
        reach += rd_magnitude(x);
    }
    return total + (2 * rd_gamma(terms, RD_ROUNDOFF64) * size + RD_TINY * reach);
}

static void copy_point(const rd_polytope *p, const rd_group *group, double *point) {
    for (const int *i = group->inputs; i != group->inputs + group->input_count; i++)
        point[*i] = rd_clamp(p->walk.point[*i], p->box[*i]);
}

/* Each input starts at the end where the function peaks. Returns whether the function varies. */
static bool plan_descent(rd_polytope *p, const rd_group *group, const double *slopes) {
    bool varies = false;
    p->walk.ways = 1;
    for (int at = 0; at < group->input_count; at++) {
        rd_range x = p->box[group->inputs[at]];
        double slope = slopes[group->inputs[at]], cost = fabs(slope) * rd_width(x);
        p->walk.moves[at] = slope > 0 ? (rd_move){x.hi, x.lo, cost} : (rd_move){x.lo, x.hi, cost};
        varies |= slope != 0;
    }
    return varies;
}

double rd_polytope_bound(rd_polytope *p, double bound, const double *slopes, double *corner) {
    for (int g = 0; g < p->group_count && !rd_stopped(p->model); g++) {
        const rd_group *group = &p->groups[g];
        if (!plan_descent(p, group, slopes) && !corner)
            continue;
        rd_find_walk(&p->walk, group, ROW_WORK);
        double lower = bound + excess(p, group, slopes);
        rd_improve(&bound, rd_above(lower, fabs(lower)));
        if (corner)
            copy_point(p, group, corner);
    }
    return bound;
}

static bool walk_from(rd_polytope *p, const rd_group *group, const double *point) {
    p->walk.ways = 2;
    for (int at = 0, count = group->input_count; at < count; at++) {
        rd_range x = p->box[group->inputs[at]];
        double from = point[group->inputs[at]], share = (from - x.lo) / rd_width(x);
        p->walk.moves[at] = (rd_move){from, x.lo, share};
        p->walk.moves[count + at] = (rd_move){from, x.hi, 1 - share};
    }
    return rd_find_walk(&p->walk, group, POINT_WORK);
}

bool rd_polytope_is_empty(rd_polytope *p) {
    for (const int *i = p->inputs; i != p->inputs + p->input_count; i++)
        p->centre[*i] = rd_centre(p->box[*i]);
    for (int g = 0; g < p->group_count && !rd_stopped(p->model); g++) {
        if (!walk_from(p, &p->groups[g], p->centre) && excess(p, &p->groups[g], NULL) < 0)
            return true;
    }
    return false;
}

void rd_polytope_approach(rd_polytope *p, double *point) {
    for (int i = 0; i < p->model->inputs; i++)
        point[i] = rd_clamp(point[i], p->box[i]);
    for (int g = 0; g < p->group_count && !rd_stopped(p->model); g++) {
        walk_from(p, &p->groups[g], point);
        copy_point(p, &p->groups[g], point);
    }
}
