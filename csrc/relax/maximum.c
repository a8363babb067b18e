/* Soundness. u + relu(v - u) is max(u, v) exactly, provided that a network's weights are just
 * these, and that the ReLU has no bias and no noise in it. A maximum rises with each member, so its
 * ends are the larger of theirs. And if both networks take the same u and v, which move by between
 * lo and hi from A to B, so does their maximum:
 * max(u + lo, v + lo) <= max(u_B, v_B) <= max(u + hi, v + hi). Nothing is rounded. */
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

/* Whether a neuron's sum in one network is two products and nothing else. */
static bool has_two_products(const rd_stage *stage, int side, int i, product found[2]) {
    int count = 0;
    for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
        if (!term->taps)
            return false;
        const int32_t *taps = term->taps + (size_t)term->taps_of[i] * (size_t)term->fan_in;
        for (int t = 0; t < term->fan_in; t++) {
            double weight = weight_of(term, side, i, t);
            if (taps[t] < 0 || weight == 0)
                continue;
            if (count == 2)
                return false;
            found[count++] = (product){term->source, taps[t], weight};
        }
    }
    return count == 2 && stage->bias[side][i] == 0;
}

/* Whether `gain` is relu(v - u) for some v. */
static bool is_gain_over(const rd_stage *stages, int side, product gain, product u, product *v) {
    const rd_stage *stage = &stages[gain.stage];
    product parts[2];
    if (stage->kind != RD_RELU || stage->noise[side].absolute ||
        !has_two_products(stage, side, gain.index, parts))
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

static rd_larger recognise(const rd_stage *stages, int side, int k, int i) {
    product parts[2], v;
    if (!has_two_products(&stages[k], side, i, parts) || parts[0].weight != 1 ||
        parts[1].weight != 1)
        return (rd_larger){.gain = 0};
    for (int first = 0; first < 2; first++) {
        product u = parts[first], gain = parts[!first];
        if (is_gain_over(stages, side, gain, u, &v))
            return (rd_larger){{number_of(stages, u), number_of(stages, v)},
                               number_of(stages, gain),
                               {stages[u.stage].kind, stages[v.stage].kind}};
    }
    return (rd_larger){.gain = 0};
}

const rd_maximum *rd_find_maxima(rd_arena *arena, const rd_stage *stages, int k) {
    rd_maximum *maxima = NULL;
    for (int i = 0; i < stages[k].width && stages[k].kind == RD_LINEAR && !arena->failed; i++) {
        rd_larger a = recognise(stages, RD_A, k, i), b = recognise(stages, RD_B, k, i);
        bool is_paired = a.gain && a.gain == b.gain && a.members[0] == b.members[0] &&
                         a.members[1] == b.members[1];
        if ((a.gain || b.gain) &&
            (maxima || (maxima = RD_ZEROS(arena, stages[k].width, rd_maximum))))
            maxima[i] = (rd_maximum){{a, b}, is_paired};
    }
    return maxima;
}

static rd_range member_range(const rd_larger *m, const rd_neuron *neurons, int member,
                             int quantity) {
    const rd_neuron *n = &neurons[m->members[member]];
    rd_range out[3] = {{0, 0}, {0, 0}, {0, 0}};
    if (!rd_is_dead(m->kinds[member], n))
        rd_outputs(m->kinds[member], n, out);
    return out[quantity];
}

bool rd_maximum_range(const rd_maximum *m, const rd_neuron *neurons, int quantity, rd_range *sum) {
    const rd_larger *own = &m->in[quantity == RD_B];
    if (quantity == RD_DELTA ? !m->is_paired : !own->gain)
        return false;
    rd_range u = member_range(own, neurons, 0, quantity),
             v = member_range(own, neurons, 1, quantity);
    sum->lo = quantity == RD_DELTA ? rd_min(u.lo, v.lo) : rd_max(u.lo, v.lo);
    sum->hi = rd_max(u.hi, v.hi);
    return true;
}

bool rd_maximum_is_flat(const rd_maximum *m, const rd_neuron *neurons, const rd_neuron *own) {
    const rd_neuron *gain = &neurons[m->in[RD_A].gain];
    if (!m->is_paired || rd_is_dead(RD_RELU, gain) || rd_is_identity(RD_RELU, gain))
        return false;
    double slack = rd_min(rd_magnitude(gain->sum[RD_DELTA]), rd_width(rd_hull(gain)) / 2) / 2;
    return rd_radius(own->sum[RD_DELTA]) < FLAT_SHARE * slack;
}
