/* Soundness. u + relu(v - u) is max(u, v) exactly, provided that the weights are just these in both
 * networks, and that the ReLU has no bias and no noise. A maximum rises with each member, so its
 * ends are the larger of theirs. And if u and v both move by between lo and hi from A to B, so does
 * their maximum: max(u + lo, v + lo) <= max(u_B, v_B) <= max(u + hi, v + hi). Nothing is rounded.
 */
#include "relax/maximum.h"

/* A constant forgets how d moves with the inputs, so it may be only a little wider than the slack
 * that it spares. Members with independent errors of one size make the two equal. */
static const double FLAT_SHARE = 1.2;

/* One of the two products in a sum. */
typedef struct {
    int stage, index;
    double weight;
} product;

static bool is_same_neuron(product x, product y) {
    return x.stage == y.stage && x.index == y.index;
}

static double weight_of(const rd_term *term, int side, int i, int tap) {
    const double *weights = term->weights[side];
    return weights ? weights[(size_t)term->kernel_of[i] * (size_t)term->fan_in + (size_t)tap] : 0;
}

/* Whether a neuron's sum is two products and nothing else, the same in both networks. */
static bool has_two_products(const rd_stage *stage, int i, product found[2]) {
    int count = 0;
    for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
        if (!term->taps)
            return false;
        const int32_t *taps = term->taps + (size_t)term->taps_of[i] * (size_t)term->fan_in;
        for (int t = 0; t < term->fan_in; t++) {
            double in_a = weight_of(term, RD_A, i, t), in_b = weight_of(term, RD_B, i, t);
            if (taps[t] < 0 || (in_a == 0 && in_b == 0))
                continue;
            if (in_a != in_b || count == 2)
                return false;
            found[count++] = (product){term->source, taps[t], in_a};
        }
    }
    return count == 2 && stage->bias[RD_A][i] == 0 && stage->bias[RD_B][i] == 0;
}

/* Whether `gain` is relu(v - u) for some v. */
static bool is_gain_over(const rd_stage *stages, product gain, product u, product *v) {
    const rd_stage *stage = &stages[gain.stage];
    product parts[2];
    if (stage->kind != RD_RELU || stage->noise[RD_A].absolute || stage->noise[RD_B].absolute ||
        !has_two_products(stage, gain.index, parts))
        return false;
    product subtracted = parts[parts[0].weight > 0];
    *v = parts[!(parts[0].weight > 0)];
    return v->weight == 1 && subtracted.weight == -1 && is_same_neuron(subtracted, u);
}

static int number_of(const rd_stage *stages, product p) {
    for (int k = 0; k < p.stage; k++)
        p.index += stages[k].width;
    return p.index;
}

static rd_maximum recognise(const rd_stage *stages, int k, int i) {
    product parts[2], v;
    if (!has_two_products(&stages[k], i, parts) || parts[0].weight != 1 || parts[1].weight != 1)
        return (rd_maximum){.gain = 0};
    for (int first = 0; first < 2; first++) {
        product u = parts[first], gain = parts[!first];
        if (is_gain_over(stages, gain, u, &v))
            return (rd_maximum){{number_of(stages, u), number_of(stages, v)},
                                number_of(stages, gain),
                                {stages[u.stage].kind, stages[v.stage].kind}};
    }
    return (rd_maximum){.gain = 0};
}

const rd_maximum *rd_find_maxima(rd_arena *arena, const rd_stage *stages, int k) {
    rd_maximum *maxima = NULL;
    for (int i = 0; i < stages[k].width && stages[k].kind == RD_LINEAR && !arena->failed; i++) {
        rd_maximum found = recognise(stages, k, i);
        if (found.gain && (maxima || (maxima = RD_ZEROS(arena, stages[k].width, rd_maximum))))
            maxima[i] = found;
    }
    return maxima;
}

void rd_maximum_ranges(const rd_maximum *m, const rd_neuron *neurons, rd_range sums[3]) {
    rd_range u[3] = {{0, 0}, {0, 0}, {0, 0}}, v[3] = {{0, 0}, {0, 0}, {0, 0}};
    if (!rd_is_dead(m->kinds[0], &neurons[m->members[0]]))
        rd_outputs(m->kinds[0], &neurons[m->members[0]], u);
    if (!rd_is_dead(m->kinds[1], &neurons[m->members[1]]))
        rd_outputs(m->kinds[1], &neurons[m->members[1]], v);
    for (int q = RD_A; q <= RD_B; q++)
        sums[q] = (rd_range){rd_max(u[q].lo, v[q].lo), rd_max(u[q].hi, v[q].hi)};
    sums[RD_DELTA] =
        (rd_range){rd_min(u[RD_DELTA].lo, v[RD_DELTA].lo), rd_max(u[RD_DELTA].hi, v[RD_DELTA].hi)};
}

bool rd_maximum_is_flat(const rd_maximum *m, const rd_neuron *neurons, const rd_neuron *own) {
    const rd_neuron *gain = &neurons[m->gain];
    if (!m->gain || rd_is_dead(RD_RELU, gain) || rd_is_identity(RD_RELU, gain))
        return false;
    double slack = rd_min(rd_magnitude(gain->sum[RD_DELTA]), rd_width(rd_hull(gain)) / 2) / 2;
    return rd_radius(own->sum[RD_DELTA]) < FLAT_SHARE * slack;
}
