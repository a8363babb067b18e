#include "search/floor.h"

/* Without noise, a bound at a point exceeds the value by rounding alone. Boxes cost more rounding
 * than points, so they are not asked to come closer than this many times as much. */
static const double ROUNDING_HEADROOM = 1024;

/* `point` has the bounds at x, which the attacker has tried last. */
static bool raise_thresholds(rd_tally *tally, const rd_attacker *attacker, const rd_node *point,
                             const double *x) {
    const rd_model *model = attacker->model;
    bool raised = false;
    for (int c = 0; c < model->question->case_count; c++) {
        double bound = point->bounds[c];
        if (!rd_is_open(bound, tally->thresholds[c]))
            continue;
        double headroom =
            model->noisy ? 0 : ROUNDING_HEADROOM * fmax(bound - rd_case_value(attacker, c), 0);
        tally->attainable[c] = fmax(bound + model->question->gap * fabs(bound) + headroom, 0);
        tally->floor = fmax(tally->floor, bound);
        rd_tally_offer(tally, model, tally->slots - 1, bound, point->root, x);
        raised = true;
    }
    rd_tally_update_thresholds(tally, model);
    return raised;
}

bool rd_measure_floor(rd_prover *prover, rd_attacker *attacker, rd_tally *tally,
                      const rd_node *node) {
    rd_bounder *b = &prover->bounder;
    size_t bytes = (size_t)b->model->inputs * sizeof(double);
    double *x = rd_allocate(b->arena.memory, bytes);
    rd_node *point = rd_node_new(b->model, b->arena.memory, node->root, NULL, 0, NULL);
    bool raised = false;
    b->arena.failed |= !x || !point;
    if (!rd_must_stop(b) &&
        rd_move_inside(&attacker->mover, node->root, b->box, memcpy(x, b->corner, bytes))) {
        rd_try_point(attacker, node, x);
        rd_tally_update_thresholds(tally, b->model);
        for (int c = 0; c < b->model->question->case_count; c++)
            point->bounds[c] =
                rd_is_open(node->bounds[c], tally->thresholds[c]) ? INFINITY : -INFINITY;
        /* At a point each quantiser is a constant. But unless there is just one input, no set of
         * boxes avoids their jumps, so the point leaves them as free as its box does. */
        b->around = b->model->inputs > 1 && !b->has_phases ? node->neurons : NULL;
        /* A pass that is cut short leaves infinite bounds, which are no floor. */
        raised = rd_bound_point(prover, point, x, tally->thresholds) &&
                 raise_thresholds(tally, attacker, point, x);
        b->around = NULL;
    }
    rd_node_free(b->arena.memory, point);
    rd_release(b->arena.memory, x);
    return raised;
}
