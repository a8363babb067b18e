#include "search/grid.h"

rd_evaluator rd_evaluator_new(const rd_model *model, rd_arena *arena) {
    int cases = model->question->case_count;
    if (!model->problem.grid.evaluate)
        return (rd_evaluator){.model = model};
    return (rd_evaluator){.model = model,
                          .box = RD_TAKE(arena, model->inputs, rd_range),
                          .bounds = RD_TAKE(arena, cases, double),
                          .reached = RD_TAKE(arena, cases, double),
                          .places = RD_TAKE(arena, cases, double),
                          .point = RD_TAKE(arena, model->inputs, double)};
}

double rd_count_points(rd_evaluator *e, const rd_node *node) {
    const rd_model *model = e->model;
    if (!model->problem.grid.evaluate || model->options.record_proof)
        return INFINITY;
    if (!rd_node_box(model, node, e->box))
        return INFINITY;
    double count = 1;
    for (int i = 0; i < model->inputs; i++) {
        if (e->box[i].lo < e->box[i].hi)
            count *= rd_is_whole(model, i) ? e->box[i].hi - e->box[i].lo + 1 : INFINITY;
    }
    return count;
}

int rd_longest_input(const rd_evaluator *e) {
    int longest = 0;
    for (int i = 1; i < e->model->inputs; i++) {
        if (rd_width(e->box[i]) > rd_width(e->box[longest]))
            longest = i;
    }
    return longest;
}

static const double *point_at(rd_evaluator *e, double place) {
    for (int i = e->model->inputs - 1; i >= 0; i--) {
        double values = e->box[i].hi - e->box[i].lo + 1;
        e->point[i] = e->box[i].lo + fmod(place, values);
        place = floor(place / values);
    }
    return e->point;
}

/* A path may also fix neurons' signs. That only leaves out points, so the bounds still hold. */
rd_evaluated rd_evaluate_box(rd_evaluator *e, rd_node *node, rd_tally *tally) {
    const rd_model *model = e->model;
    const rd_grid *grid = &model->problem.grid;
    rd_evaluated outcome =
        grid->evaluate(grid->context, node->root, e->box, e->bounds, e->reached, e->places);
    for (int c = 0; c < model->question->case_count && outcome == RD_EVALUATED; c++) {
        if (e->bounds[c] < node->bounds[c])
            node->bounds[c] = e->bounds[c];
        if (e->reached[c] > tally->reached[c]) {
            tally->reached[c] = e->reached[c];
            e->found_violation |=
                !model->question->narrowing && e->reached[c] >= model->question->threshold;
            rd_tally_offer(tally, model, c % (tally->slots - 1), e->reached[c], node->root,
                           point_at(e, e->places[c]));
        }
    }
    rd_tally_update_thresholds(tally, model);
    return outcome;
}
