#include "passes/vectors.h"

rd_vectors rd_vectors_new(const rd_model *model, rd_arena *arena) {
    int count = model->neurons;
    return (rd_vectors){.a = RD_ZEROS(arena, count, double),
                        .d = RD_ZEROS(arena, count, double),
                        .z = RD_ZEROS(arena, count, double),
                        .delta = RD_ZEROS(arena, count, double)};
}

void rd_apply_stage(const rd_model *model, rd_vectors *v, int k, const int *neurons, int count) {
    const rd_stage *stage = &model->stages[k];
    double *z = v->z + model->layout[k].first, *delta = v->delta + model->layout[k].first;
    for (int p = 0; p < count && !rd_stopped_at(model, p); p++) {
        z[neurons[p]] = rd_bias(stage, RD_A, neurons[p]);
        delta[neurons[p]] = rd_bias(stage, RD_DELTA, neurons[p]);
    }
    for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
        int source = model->layout[term->source].first;
        const double *d = v->only_a || stage->shared ? NULL : v->d + source;
        for (int p = 0; p < count && !rd_stopped(model); p += RD_BATCH) {
            model->kernels->apply(rd_slice_of(model, term, neurons + p, count - p, RD_BATCH),
                                  v->a + source, d, z, delta);
        }
    }
}

void rd_apply_stage_transposed(const rd_model *model, rd_vectors *v, int k, const int *neurons,
                               int count) {
    const rd_stage *stage = &model->stages[k];
    const double *z = v->z + model->layout[k].first, *delta = v->delta + model->layout[k].first;
    for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
        int source = model->layout[term->source].first;
        for (int p = 0; p < count && !rd_stopped(model); p += RD_BATCH) {
            model->kernels->apply_transposed(
                rd_slice_of(model, term, neurons + p, count - p, RD_BATCH), z, delta, v->a + source,
                v->d + source);
        }
    }
}
