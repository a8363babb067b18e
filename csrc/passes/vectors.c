#include "passes/vectors.h"

void rd_apply_stage(const rd_model *model, rd_vectors *v, int k, const int *neurons, int count) {
    const rd_stage *stage = &model->stages[k];
    double *z = v->z + model->layout[k].first, *delta = v->delta + model->layout[k].first;
    for (int p = 0; p < count; p++) {
        z[neurons[p]] = rd_bias(stage, RD_A, neurons[p]);
        delta[neurons[p]] = rd_bias(stage, RD_DELTA, neurons[p]);
    }
    for (int t = 0; t < stage->term_count; t++) {
        int source = model->layout[stage->terms[t].source].first;
        model->kernels->apply(rd_slice_of(model, &stage->terms[t], neurons, count), v->a + source,
                              v->d + source, z, delta);
    }
}

void rd_apply_stage_transposed(const rd_model *model, rd_vectors *v, int k, const int *neurons,
                               int count) {
    const rd_stage *stage = &model->stages[k];
    int first = model->layout[k].first;
    for (int t = 0; t < stage->term_count; t++) {
        int source = model->layout[stage->terms[t].source].first;
        model->kernels->apply_transposed(rd_slice_of(model, &stage->terms[t], neurons, count),
                                         v->z + first, v->delta + first, v->a + source,
                                         v->d + source);
    }
}
