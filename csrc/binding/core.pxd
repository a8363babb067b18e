from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

cdef extern from "reludiff.h" nogil:
    ctypedef enum rd_kind:
        pass
    ctypedef enum rd_method:
        pass
    ctypedef enum rd_branching:
        pass
    enum:
        RD_MAX_DEPTH
        RD_ON_INPUT
        RD_ON_CASE

    ctypedef struct rd_term:
        int source, fan_in, kernel_count, tap_lists
        const double *weights[2]
        const int32_t *taps
        const int32_t *kernel_of
        const int32_t *taps_of

    ctypedef struct rd_noise:
        double of_terms, of_sum, terms_limit, sum_limit, unit, roundings, shift, step
        const double *absolute
        const double *bias_magnitude

    ctypedef struct rd_range:
        double lo, hi

    ctypedef struct rd_stage:
        int width, term_count
        rd_kind kind
        bint shared
        const rd_term *terms
        const double *bias[2]
        rd_noise noise[2]
        const rd_range *known[2]

    ctypedef struct rd_question:
        int row_count, case_count, group
        const int32_t *row_start
        const int32_t *output
        const double *on_a
        const double *on_delta
        const double *offset
        const int32_t *case_start
        const int32_t *member_row
        const uint8_t *member_is_soft
        const double *member_weight
        double threshold, gap
        bint narrowing

    ctypedef enum rd_evaluated:
        RD_EVALUATED
        RD_UNFINISHED
        RD_FAILED

    ctypedef struct rd_grid:
        const uint8_t *is_whole
        rd_evaluated (*evaluate)(void *, int, const rd_range *, double *, double *, double *) noexcept
        void *context
        double few, most
        bint is_exhaustive, rounds

    ctypedef struct rd_halfspaces:
        const int32_t *root_start
        const int32_t *row_start
        const int32_t *input
        const double *weight
        const double *offset

    ctypedef struct rd_problem:
        rd_halfspaces halfspaces
        rd_grid grid
        int stage_count, root_count
        const rd_stage *stages
        const double *lower
        const double *upper
        rd_question question

    ctypedef struct rd_gemm:
        pass

    ctypedef struct rd_options:
        rd_method method
        rd_branching branching
        int windows
        double capacity
        int threads, depth, kernel
        bint attack, record_proof, precise
        uint64_t most_nodes
        size_t frontier_bytes, memory_limit
        rd_gemm *gemm[2]

    ctypedef struct rd_search:
        pass

    ctypedef struct rd_progress:
        uint64_t nodes
        double proved, reached, bound, floor, busy_seconds

    ctypedef struct rd_snapshot:
        rd_progress progress
        double *settled
        double *open
        double *reached
        uint64_t *closed_at_depth
        int deepest, witness_count
        double *depth_bounds
        double *witnesses
        int32_t *witness_roots
        uint32_t *boxes
        double *box_bounds
        uint32_t *proof
        size_t box_count, box_words, proof_words

    const char *rd_kind_name(int)
    const char *rd_kernel_name(int)
    bint rd_bound_once(const rd_problem *, const rd_options *, int, const uint32_t *, int,
                       rd_range *, double *)
    rd_search *rd_search_new(const rd_problem *, const rd_options *)
    void rd_search_free(rd_search *)
    bint rd_search_add(rd_search *, int, const uint32_t *, int, const double *)
    void rd_search_recall(rd_search *, const double *)
    void rd_search_start(rd_search *)
    int rd_search_wait(rd_search *, double)
    void rd_search_stop(rd_search *)
    rd_progress rd_search_progress(rd_search *)
    bint rd_search_snapshot(rd_search *, bint, rd_snapshot *)
    void rd_snapshot_free(rd_snapshot *)
