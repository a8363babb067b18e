/* Soundness. A source output lies within `radius` of `centre`, and its magnitude is at most `mass`.
 * The exact sum therefore lies within sum(|w| radius) of sum(w centre). Each of the three computed
 * sums has at most 2 * fan_in products (delta has two per weight), with one more rounding in
 * W_B - W_A and one in the bias, so gamma times (mass + radius + |bias|) covers their errors.
 *
 * The mass that is kept also counts each weight as FLT_MIN larger than it is. A weight that
 * underflows when it is packed as a float32 is then off by no more than one relative rounding of
 * that larger weight, which is how planes.c accounts for it. */
#include "passes/intervals.h"

/* Lay out a source's outputs for the kernel. Returns the sum of all their magnitudes. */
static double load_source(rd_bounder *b, int source, size_t stride) {
    const rd_stage *stage = &b->model->stages[source];
    const rd_neuron *neurons = rd_neurons(b, source);
    double total = 0;
    for (int j = 0; j < stage->width && !rd_stopped_at(b->model, j); j++) {
        rd_range out[3] = {{0, 0}, {0, 0}, {0, 0}};
        if (!rd_is_dead(stage->kind, &neurons[j]))
            rd_outputs(stage->kind, &neurons[j], out);
        for (size_t q = RD_A; q <= RD_DELTA; q++) {
            double *field = b->weighed_source + 3 * q * stride + j;
            field[RD_CENTRE * stride] = rd_centre(out[q]);
            field[RD_RADIUS * stride] = rd_radius(out[q]);
            field[RD_MASS * stride] = rd_magnitude(out[q]);
            total += rd_magnitude(out[q]);
        }
    }
    return total;
}

/* The most that rounding to nearest moves a value of up to this size, subnormals aside. */
static double rounding_error(double unit, double size) {
    int exponent;
    frexp(size, &exponent);
    double power = ldexp(0.5, exponent);
    return fmax(0.5 * unit * power, fmin(size - power, unit * power));
}

/* The bound by `Binades` in the Python package. */
static double noise_by_binades(const rd_noise *noise, double fixed, double sum) {
    double rest = fixed + (noise->of_sum - noise->roundings * noise->unit) * sum;
    double size = sum + noise->shift + rest + (noise->roundings - 1) * noise->unit * sum;
    size = rd_above(size, size);
    return size < INFINITY ? rest + noise->roundings * rounding_error(noise->unit, size) : INFINITY;
}

/* Past a limit the stage may overflow, and nothing is known: the noise stays infinite. */
static void narrow_noise(const rd_noise *noise, int i, double mass, rd_range exact, double *bound) {
    double terms = mass + noise->bias_magnitude[i], sum = rd_magnitude(exact);
    if (!(rd_above(terms, terms) < noise->terms_limit && sum < noise->sum_limit))
        return;
    double fixed = noise->of_terms * terms + noise->absolute[i];
    double size = fixed + noise->of_sum * sum;
    if (noise->roundings > 0)
        size = fmin(size, noise_by_binades(noise, fixed, sum));
    rd_improve(bound, rd_above(size, size));
}

/* A quantiser's results are whole steps, so their range shrinks to the steps inside it, and they
 * differ from the exact sums by no more than the two ranges allow. Few steps multiply exactly. */
static void narrow_to_steps(double step, rd_range exact, rd_range *sum, double *noise) {
    const double most = 0x1p26, doubt = 0x1p-20;
    double first = ceil(sum->lo / step - doubt), last = floor(sum->hi / step + doubt);
    rd_narrow(sum, (rd_range){fabs(first) < most ? first * step : -INFINITY,
                              fabs(last) < most ? last * step : INFINITY});
    rd_range error = RD_EVERYTHING;
    rd_narrow(&error, rd_subtract(*sum, exact));
    rd_improve(noise, fmax(rd_magnitude(error), 0));
}

/* A proof does without: a checker's ranges differ a little, and could end a whole step away. */
static void learn_steps(rd_bounder *b, double step, rd_neuron *n, int side, rd_range exact) {
    if (!(step > 0 && n->noise[side] < INFINITY) || b->model->options.record_proof)
        return;
    if (b->around) {
        const rd_neuron *outer = &b->around[n - b->neurons];
        rd_narrow(&n->sum[side], outer->sum[side]);
        rd_improve(&n->noise[side], outer->noise[side]);
    } else {
        narrow_to_steps(step, exact, &n->sum[side], &n->noise[side]);
    }
}

void rd_learn(rd_bounder *b, int k, int i, int quantity, rd_range exact) {
    const rd_stage *stage = &b->model->stages[k];
    rd_neuron *n = &rd_neurons(b, k)[i];
    rd_range known = RD_EVERYTHING;
    if (rd_has_noise(stage)) {
        rd_narrow(&known, exact);
        if (quantity != RD_DELTA && stage->noise[quantity].absolute)
            narrow_noise(&stage->noise[quantity], i, n->mass[quantity], known, &n->noise[quantity]);
        exact = quantity == RD_DELTA ? rd_widen(rd_widen(known, n->noise[RD_A]), n->noise[RD_B])
                                     : rd_widen(known, n->noise[quantity]);
    }
    rd_narrow(&n->sum[quantity], exact);
    if (quantity != RD_DELTA)
        learn_steps(b, stage->noise[quantity].step, n, quantity, known);
    if (quantity != RD_DELTA && stage->known[quantity])
        rd_narrow(&n->sum[quantity], stage->known[quantity][i]);
    if (stage->shared) {
        n->sum[RD_B] = n->sum[RD_A];
        n->mass[RD_B] = n->mass[RD_A];
        n->noise[RD_B] = n->noise[RD_A];
    }
}

void rd_learn_maximum(rd_bounder *b, int k, int i) {
    const rd_maximum *maxima = b->model->layout[k].maxima;
    for (int q = RD_A; maxima && q <= (b->model->stages[k].shared ? RD_A : RD_DELTA); q++) {
        rd_range sum;
        if (rd_maximum_range(&maxima[i], b->neurons, q, &sum))
            rd_learn(b, k, i, q, sum);
    }
}

void rd_intervals(rd_bounder *b, int k, const int *neurons, int count) {
    const rd_model *model = b->model;
    const rd_stage *stage = &model->stages[k];
    double underflow = RD_TINY;
    rd_clear(model, b->weighed_sums, (size_t)count * RD_WEIGH_ARRAYS * sizeof(double));
    for (int t = 0; t < stage->term_count && count > 0; t++) {
        const rd_term *term = &stage->terms[t];
        size_t stride = (size_t)(model->stages[term->source].width + 7) / 8 * 8;
        double repeats = term->taps ? term->fan_in : 1; /* a stencil may read a neuron again */
        underflow += 2 * (double)FLT_MIN * repeats * load_source(b, term->source, stride);
        for (int first = 0; first < count; first += RD_BATCH) {
            if (rd_must_stop(b))
                return;
            model->kernels->weigh(
                rd_slice_of(model, term, neurons + first, count - first, RD_BATCH),
                b->weighed_source, stride, b->weighed_sums + (size_t)first * RD_WEIGH_ARRAYS);
        }
    }

    double gamma = rd_gamma(2.0 * model->layout[k].fan_in + 16, RD_ROUNDOFF64);
    for (int p = 0; p < count && !rd_stopped_at(model, p); p++) {
        int i = neurons[p];
        rd_neuron *n = &rd_neurons(b, k)[i];
        for (int q = RD_A; q <= (stage->shared ? RD_A : RD_DELTA); q++) {
            const double *sums = b->weighed_sums + p * RD_WEIGH_ARRAYS + 3 * q;
            double bias = rd_bias(stage, q, i), centre = sums[RD_CENTRE] + bias;
            double error = gamma * (sums[RD_MASS] + sums[RD_RADIUS] + fabs(bias));
            rd_improve(&n->mass[q], (sums[RD_MASS] + underflow) * (1 + 2 * gamma));
            rd_learn(b, k, i, q, rd_widen((rd_range){centre, centre}, sums[RD_RADIUS] + error));
        }
        rd_learn_maximum(b, k, i);
        rd_reconcile(n);
    }
}
