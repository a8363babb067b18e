#include "search/proof.h"

static bool put(rd_list *proof, rd_memory *memory, const void *words, int count) {
    return rd_list_append(proof, memory, words, (size_t)count, sizeof(uint32_t));
}

static bool put_head(rd_list *proof, rd_memory *memory, const rd_node *node, int c) {
    int32_t head[] = {node->root, node->depth, c};
    return put(proof, memory, head, 3) && put(proof, memory, node->path, node->depth);
}

bool rd_record_leaf(rd_list *proof, rd_memory *memory, const rd_node *node) {
    return put_head(proof, memory, node, -1);
}

bool rd_record_hints(rd_list *proof, rd_memory *memory, const rd_node *node, const rd_tuner *t) {
    const rd_model *model = t->row.bounder->model;
    bool ok = put_head(proof, memory, node, node->tuned_case);
    for (int m = 0; m < rd_case_size(model->question, node->tuned_case); m++)
        ok = ok && put(proof, memory, rd_member_multiplier(model, node->tuning, m), 1);
    ok = ok && put(proof, memory, &t->count, 1);
    for (const rd_tunable *each = t->tunables; each != t->tunables + t->count; each++)
        ok = ok && put(proof, memory, &each->index, 1) &&
             put(proof, memory, &each->best, RD_PARAMETERS);
    return ok;
}
