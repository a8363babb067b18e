#include "search/feasible.h"

#include "support/rounding.h"

/* A point may miss a halfspace by this share of the size that its terms have on the root. */
static const double TOLERANCE = 0x1p-40;

rd_mover rd_mover_new(const rd_model *model, rd_arena *arena) {
    return (rd_mover){.model = model,
                      .polytope = rd_polytope_new(model, arena),
                      .box = RD_TAKE(arena, model->inputs, rd_range),
                      .rounded = RD_TAKE(arena, model->inputs, double)};
}

static bool meets_halfspaces(const rd_model *model, int root, const double *point) {
    const rd_halfspaces *h = &model->problem.halfspaces;
    if (!h->root_start)
        return true;
    for (int row = h->root_start[root]; row < h->root_start[root + 1]; row++) {
        double size = fabs(h->offset[row]);
        RD_EACH_WEIGHT(h, row, e) {
            size += fabs(h->weight[e]) * rd_magnitude(rd_root_range(model, root, h->input[e]));
        }
        if (!(rd_halfspace_at(h, row, point) >= -TOLERANCE * size))
            return false;
    }
    return true;
}

/* Replace the point by the nearest one on the grid, if that is in the region. */
static bool rounding_serves(rd_mover *m, int root, double *point) {
    for (int i = 0; i < m->model->inputs; i++)
        m->rounded[i] = rd_is_whole(m->model, i) ? rint(point[i]) : point[i];
    if (!meets_halfspaces(m->model, root, m->rounded))
        return false;
    memcpy(point, m->rounded, (size_t)m->model->inputs * sizeof(double));
    return true;
}

/* The group's whole input that is still free and nearest to a whole number, or -1. */
static int surest_input(const rd_mover *m, const rd_group *group, const double *point) {
    int surest = -1;
    double least = INFINITY;
    for (const int *i = group->inputs; i != group->inputs + group->input_count; i++) {
        double doubt = fabs(point[*i] - rint(point[*i]));
        if (rd_is_whole(m->model, *i) && m->box[*i].lo < m->box[*i].hi && doubt < least) {
            surest = *i;
            least = doubt;
        }
    }
    return surest;
}

/* Round one input at a time, and let the halfspaces narrow the others. Of a one-hot group, that
 * leaves the largest at 1. */
static bool fix_whole_inputs(rd_mover *m, const rd_group *group, const double *point) {
    for (int i; (i = surest_input(m, group, point)) >= 0;) {
        m->box[i].lo = m->box[i].hi = rd_clamp(rint(point[i]), m->box[i]);
        if (!rd_shrink_by_group(m->model, group, m->box) || rd_stopped(m->model))
            return false;
    }
    return true;
}

static void approach(rd_mover *m, int root, double *point) {
    rd_polytope_enter(m->polytope, root, m->box);
    rd_polytope_approach(m->polytope, point);
}

bool rd_move_inside(rd_mover *m, int root, const rd_range *box, double *point) {
    if (rounding_serves(m, root, point))
        return true;
    for (int i = 0; i < m->model->inputs; i++)
        m->box[i] = box ? box[i] : rd_root_range(m->model, root, i);
    if (!rd_shrink(m->model, root, m->box))
        return false;
    approach(m, root, point);
    if (rounding_serves(m, root, point))
        return true;
    for (int g = 0; g < m->polytope->group_count; g++) {
        if (!fix_whole_inputs(m, &m->polytope->groups[g], point))
            return false;
    }
    approach(m, root, point);
    return rounding_serves(m, root, point);
}

void rd_move_uphill(rd_mover *m, int root, const rd_range *box, const double *slopes,
                    double *point) {
    for (int i = 0; i < m->model->inputs; i++)
        point[i] = slopes[i] > 0 ? box[i].hi : slopes[i] < 0 ? box[i].lo : point[i];
    if (m->polytope) {
        rd_polytope_enter(m->polytope, root, box);
        rd_polytope_bound(m->polytope, INFINITY, slopes, point);
    }
}
