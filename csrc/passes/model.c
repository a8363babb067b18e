#include "passes/model.h"

#include "relax/activation.h"

static int larger(int x, int y) { return x > y ? x : y; }

/* The most products of a term that one source neuron enters. `scratch` has room for a count per
 * source neuron and per list of taps. */
static int fan_out(const rd_stage *stage, const rd_term *term, int source_width, int *scratch) {
    if (!term->taps)
        return stage->width;
    int most = 0, *uses = scratch, *readers = scratch + source_width;
    memset(scratch, 0, ((size_t)source_width + (size_t)term->tap_lists) * sizeof *scratch);
    for (int i = 0; i < stage->width; i++)
        readers[term->taps_of[i]]++;
    const int32_t *tap = term->taps;
    for (int list = 0; list < term->tap_lists; list++) {
        for (int k = 0; k < term->fan_in; k++, tap++) {
            if (*tap >= 0)
                most = larger(most, uses[*tap] += readers[list]);
        }
    }
    return most;
}

static bool is_loud(const rd_noise *noise, int width) {
    const double quiet = 1e-10;
    if (!noise->absolute)
        return false;
    for (int i = 0; i < width; i++) {
        if (noise->absolute[i] > quiet)
            return true;
    }
    return noise->of_terms > quiet || noise->of_sum > quiet;
}

static bool has_limit(const rd_noise *noise) {
    return noise->absolute && (noise->terms_limit < INFINITY || noise->sum_limit < INFINITY);
}

static void lay_out(rd_model *model, int *scratch) {
    for (int k = 0; k <= model->last; k++) {
        const rd_stage *stage = &model->stages[k];
        rd_layout *layout = &model->layout[k];
        layout->first = model->neurons;
        layout->reads_input = true;
        layout->order = model->in_order;
        model->neurons += stage->width;
        for (const rd_term *term = stage->terms; term != stage->terms + stage->term_count; term++) {
            layout->fan_in += term->fan_in;
            model->products += (double)stage->width * term->fan_in;
            if (!term->taps && term->source > 0)
                model->widest_dense = larger(model->widest_dense, stage->width);
            layout->reads_input &= term->source == 0;
            model->layout[term->source].fan_out +=
                fan_out(stage, term, model->stages[term->source].width, scratch);
        }
        model->noisy |= is_loud(&stage->noise[RD_A], stage->width) ||
                        is_loud(&stage->noise[RD_B], stage->width);
        model->has_curves |= rd_is_curve(stage->kind);
        model->has_limits |= has_limit(&stage->noise[RD_A]) || has_limit(&stage->noise[RD_B]) ||
                             !rd_is_defined(stage->kind, RD_EVERYTHING);
    }
    for (int k = 1; k <= model->last; k++) {
        for (int t = 0; t < model->stages[k].term_count; t++) {
            int length = model->layout[model->stages[k].terms[t].source].fan_out;
            model->layout[k].sum_length = larger(model->layout[k].sum_length, length);
        }
    }
}

int rd_case_side(const rd_question *question, int c) {
    bool reads_a = false, reads_b = false;
    for (int m = question->case_start[c]; m < question->case_start[c + 1]; m++) {
        int row = question->member_row[m];
        for (int e = question->row_start[row]; e < question->row_start[row + 1]; e++) {
            reads_a |= question->on_a[e] != question->on_delta[e];
            reads_b |= question->on_delta[e] != 0;
        }
        if (reads_a && reads_b)
            return RD_DELTA;
    }
    return reads_b ? RD_B : RD_A;
}

/* Whether every member is one output's d, with one sign, plus a smaller multiple of its a. */
static bool is_distance(const rd_question *question, int c) {
    int first = question->row_start[question->member_row[question->case_start[c]]];
    for (int m = question->case_start[c]; m < question->case_start[c + 1]; m++) {
        int row = question->member_row[m], e = question->row_start[row];
        if (question->row_start[row + 1] != e + 1 || question->member_is_soft[m] ||
            question->output[e] != question->output[first] ||
            question->on_delta[e] != question->on_delta[first] ||
            !(fabs(question->on_a[e]) < fabs(question->on_delta[e])))
            return false;
    }
    return true;
}

static void choose_strategy(rd_model *model) {
    const rd_options *options = &model->options;
    model->limits_distances = true;
    for (int c = 0; c < model->question->case_count; c++) {
        model->largest_case = larger(model->largest_case, rd_case_size(model->question, c));
        model->compares |= rd_case_side(model->question, c) == RD_DELTA;
        model->limits_distances &= is_distance(model->question, c);
    }
    if (options->method != RD_COMBINED)
        return;
    /* A fixed depth asks what plain passes and halving achieve. */
    bool many_inputs = model->inputs > RD_FEW_INPUTS && options->depth < 0;
    /* Of a distance's members, one alone is as good as any mixture wherever a keeps its sign. */
    bool mixes_members = model->largest_case > 1 && !model->limits_distances;
    model->always_tunes = many_inputs || options->branching == RD_SPLIT_NEURONS || mixes_members;
}

bool rd_model_init(rd_model *model, rd_arena *arena, const rd_problem *problem,
                   const rd_options *options, const atomic_bool *stop) {
    *model = (rd_model){.problem = *problem,
                        .options = *options,
                        .kernels = rd_kernels_of(options->kernel),
                        .stages = problem->stages,
                        .question = &model->problem.question,
                        .stop = stop,
                        .last = problem->stage_count - 1,
                        .inputs = problem->stages[0].width};
    int longest_row = 0, most_lists = 0;
    for (int k = 0; k <= model->last; k++) {
        model->widest = larger(model->widest, model->stages[k].width);
        for (int t = 0; t < model->stages[k].term_count; t++) {
            longest_row = larger(longest_row, model->stages[k].terms[t].fan_in);
            most_lists = larger(most_lists, model->stages[k].terms[t].tap_lists);
        }
    }
    model->layout = RD_ZEROS(arena, problem->stage_count, rd_layout);
    model->zeros = RD_ZEROS(arena, longest_row, double);
    model->in_order = RD_TAKE(arena, (size_t)model->widest + (size_t)most_lists, int);
    if (arena->failed)
        return false;
    lay_out(model, model->in_order);
    for (int i = 0; i < model->widest; i++)
        model->in_order[i] = i;
    for (int k = 1; k <= model->last && !options->record_proof && !rd_stopped(model); k++)
        model->layout[k].maxima = rd_find_maxima(arena, model->stages, k);
    choose_strategy(model);
    return !arena->failed;
}
