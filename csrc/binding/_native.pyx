"""The binding of the C core. It checks sizes and indices, and computes nothing."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from core cimport *

import numpy as np

# In the order of the header's enumerations.
PASSES = ("combined", "forward", "backward")
BRANCHINGS = ("auto", "inputs", "neurons")
STATUSES = ("running", "news", "finished", "out of memory")

MAX_DEPTH = RD_MAX_DEPTH


cdef tuple listed(const char *(*name_of)(int) noexcept nogil):
    names = []
    while name_of(len(names)):
        names.append(name_of(len(names)).decode())
    return tuple(names)


KINDS = listed(rd_kind_name)


def kernels():
    return listed(rd_kernel_name)


cdef require(bint condition, str what):
    if not condition:
        raise ValueError(f"the native core was given {what}")


cdef object array(const void *data, dtype, shape):
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    return np.frombuffer(PyBytes_FromStringAndSize(<const char *>data, size), dtype).reshape(shape)


@cython.no_gc_clear
cdef class _Holder:
    """Keeps alive the arrays whose data the core reads."""

    cdef list views

    def __cinit__(self):
        self.views = []

    cdef const void *hold(self, values, dtype, Py_ssize_t size) except? NULL:
        values = np.ascontiguousarray(values, dtype)
        if not values.flags.aligned:  # as arrays that came over a network may be
            values = values.copy()
        require(values.size == size, "an array of the wrong size")
        self.views.append(memoryview(values))
        return PyMemoryView_GET_BUFFER(self.views[-1]).buf

    cdef const double *reals(self, values, Py_ssize_t size) except? NULL:
        return <const double *>self.hold(values, np.float64, size)

    cdef const int32_t *indices(self, values, Py_ssize_t size, int low, Py_ssize_t end) except? NULL:
        cdef const int32_t *data = <const int32_t *>self.hold(values, np.int32, size)
        for i in range(size):
            require(low <= data[i] < end, "an index out of range")
        return data

    cdef const int32_t *starts(self, values, Py_ssize_t total, int least_step) except? NULL:
        cdef const int32_t *data = self.indices(values, len(values), 0, total + 1)
        for i in range(1, len(values)):
            require(data[i] - data[i - 1] >= least_step, "starts that do not rise")
        return data


@cython.no_gc_clear
cdef class Prepared(_Holder):
    """A problem and its settings, as the core's structures."""

    cdef rd_problem problem
    cdef rd_options options
    cdef rd_stage *stages
    cdef rd_term *terms
    cdef Py_ssize_t neurons
    cdef object evaluate, failure

    def __init__(self, joint, table, lower, upper, settings, gemms):
        require(not self.stages and len(joint.stages) > 0 and joint.input_size > 0, "no network")
        self.stages = <rd_stage *>calloc(len(joint.stages) + 1, sizeof(rd_stage))
        self.terms = <rd_term *>calloc(sum([len(s.terms) for s in joint.stages]) + 1, sizeof(rd_term))
        if not self.stages or not self.terms:
            raise MemoryError
        self.set_stages(joint)
        self.set_question(table, self.stages[len(joint.stages)].width)
        self.problem.root_count = len(lower)
        self.problem.lower = self.reals(lower, len(lower) * joint.input_size)
        self.problem.upper = self.reals(upper, len(lower) * joint.input_size)
        self.set_options(settings, gemms)

    def __dealloc__(self):
        free(self.stages)
        free(self.terms)

    cdef set_stages(self, joint):
        cdef rd_term *term = self.terms
        cdef rd_stage *stage
        self.problem.stages = self.stages
        self.problem.stage_count = len(joint.stages) + 1
        self.neurons = self.stages[0].width = joint.input_size
        self.stages[0].shared = True
        for k, given in enumerate(joint.stages, 1):
            stage = &self.stages[k]
            stage.width = len(given.bias_a)
            stage.kind = <rd_kind><int>KINDS.index(given.kind)
            stage.shared = given.shared
            stage.bias[0] = self.reals(given.bias_a, stage.width)
            stage.bias[1] = self.reals(given.bias_b, stage.width)
            self.set_noise(&stage.noise[0], given.noise_a, stage.width)
            self.set_noise(&stage.noise[1], given.noise_b, stage.width)
            stage.known[0] = self.known_ranges(given.known_a, stage.width)
            stage.known[1] = self.known_ranges(given.known_b, stage.width)
            stage.terms = term
            stage.term_count = len(given.terms)
            for source, a, b in given.terms:
                require(0 <= source < k and (a is not None or b is not None), "a term with no source")
                require(not given.shared or (a is b and self.stages[source].shared),
                        "a shared stage whose sides differ")
                self.set_term(term, source, a, b, stage.width)
                term += 1
            self.neurons += stage.width
        require(self.neurons < 1 << 26, "too many neurons")

    cdef set_noise(self, rd_noise *noise, given, int width):
        if given is not None:
            noise.of_terms, noise.of_sum = given.of_terms, given.of_sum
            noise.terms_limit, noise.sum_limit = given.terms_limit, given.sum_limit
            noise.unit, noise.roundings, noise.shift = given.binades
            noise.step = given.step
            noise.absolute = self.reals(given.absolute, width)
            noise.bias_magnitude = self.reals(given.bias_magnitude, width)

    cdef const rd_range *known_ranges(self, given, int width) except? NULL:
        if given is None:
            return NULL
        cdef const rd_range *ranges = <const rd_range *>self.reals(given, 2 * width)
        for i in range(width):
            require(ranges[i].lo <= ranges[i].hi, "an empty known range")
        return ranges

    cdef set_term(self, rd_term *term, int source, a, b, int width):
        either = a if a is not None else b
        kernels, term.fan_in = either.weights.shape
        term.source, term.kernel_count = source, kernels
        for side, linear in enumerate((a, b)):
            if linear is not None:
                term.weights[side] = self.reals(linear.weights, kernels * term.fan_in)
        if hasattr(either, "taps"):
            lists = len(either.taps)
            term.tap_lists = lists
            term.taps = self.indices(either.taps, lists * term.fan_in, -1, self.stages[source].width)
            term.kernel_of = self.indices(either.kernel_of, width, 0, kernels)
            term.taps_of = self.indices(either.taps_of, width, 0, lists)
        else:
            require((kernels, term.fan_in) == (width, self.stages[source].width), "a wrong matrix")

    cdef set_question(self, table, int outputs):
        cdef rd_question *question = &self.problem.question
        entries, members = len(table.output), len(table.member_row)
        question.row_count, question.case_count = len(table.row_start) - 1, len(table.case_start) - 1
        require(question.case_count > 0 and table.group > 0 and question.case_count % table.group == 0,
                "no whole groups of cases")
        question.row_start = self.starts(table.row_start, entries, 0)
        question.output = self.indices(table.output, entries, 0, outputs)
        question.on_a = self.reals(table.on_a, entries)
        question.on_delta = self.reals(table.on_delta, entries)
        question.offset = self.reals(table.offset, question.row_count)
        question.case_start = self.starts(table.case_start, members, 1)
        question.member_row = self.indices(table.member_row, members, 0, question.row_count)
        question.member_is_soft = <const uint8_t *>self.hold(table.member_is_soft, np.uint8, members)
        question.member_weight = self.reals(table.member_weight, members)
        question.threshold, question.gap = table.threshold, table.gap
        question.narrowing, question.group = table.narrowing, table.group

    cdef set_options(self, settings, gemms):
        cdef rd_options *options = &self.options
        options.method = <rd_method><int>PASSES.index(settings.passes)
        options.branching = <rd_branching><int>BRANCHINGS.index(settings.branching)
        options.windows = (None, False, True).index(settings.windows)
        options.capacity = settings.capacity
        options.threads = settings.threads
        options.depth = -1 if settings.depth is None else settings.depth
        require(options.threads > 0 and options.depth <= RD_MAX_DEPTH, "a limit out of range")
        options.kernel = kernels().index(settings.kernel or kernels()[-1])
        options.attack, options.record_proof = settings.attack, settings.record_proof
        options.precise, options.most_nodes = settings.precise, settings.most_nodes
        options.frontier_bytes, options.memory_limit = settings.frontier_bytes, settings.memory_limit
        for precision, capsule in enumerate(gemms):
            options.gemm[precision] = <rd_gemm *>PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))

    def set_halfspaces(self, given):
        cdef rd_halfspaces halfspaces
        rows, entries = len(given.offset), len(given.input)
        require((len(given.root_start), len(given.row_start)) == (self.problem.root_count + 1, rows + 1),
                "halfspaces that do not fit the roots")
        require(np.isfinite(given.weight).all() and np.isfinite(given.offset).all(),
                "a halfspace that is not finite")
        halfspaces.root_start = self.starts(given.root_start, rows, 0)
        halfspaces.row_start = self.starts(given.row_start, entries, 0)
        halfspaces.input = self.indices(given.input, entries, 0, self.stages[0].width)
        halfspaces.weight = self.reals(given.weight, entries)
        halfspaces.offset = self.reals(given.offset, rows)
        self.problem.halfspaces = halfspaces

    def set_grid(self, whole, evaluation, evaluate):
        cdef rd_grid *grid = &self.problem.grid
        if whole is not None:
            grid.is_whole = <const uint8_t *>self.hold(whole, np.uint8, self.stages[0].width)
        if evaluation is not None:
            self.evaluate, grid.evaluate, grid.context = evaluate, evaluated, <void *>self
            grid.few, grid.most = evaluation.few, evaluation.most
            grid.is_exhaustive, grid.rounds = evaluation.is_exhaustive, evaluation.rounds

    cdef check_box(self, uint32_t root, const uint32_t *path, uint32_t depth):
        cdef Py_ssize_t low, end
        cdef uint32_t split
        require(root < <uint32_t>self.problem.root_count and depth <= RD_MAX_DEPTH, "a bad box")
        require(self.options.depth < 0 or depth <= <uint32_t>self.options.depth, "too deep a box")
        for step in range(depth):
            split = path[step] >> 1 & 3
            if split == RD_ON_INPUT:
                low, end = 0, self.stages[0].width
            elif split == RD_ON_CASE:
                low, end = 0, self.problem.question.case_count
            else:
                low, end = self.stages[0].width, self.neurons
            require(low <= <Py_ssize_t>(path[step] >> 3) < end, "a decision out of range")

    def bound_once(self, uint32_t root, path):
        cdef _Holder holder = _Holder()
        cdef uint32_t depth = len(path)
        cdef const uint32_t *steps = <const uint32_t *>holder.hold(path, np.uint32, depth)
        cdef bint ok
        self.check_box(root, steps, depth)
        ranges, bounds = np.empty((self.neurons, 3, 2)), np.empty(self.problem.question.case_count)
        cdef rd_range *range_data = <rd_range *>holder.reals(ranges, ranges.size)
        cdef double *bound_data = <double *>holder.reals(bounds, bounds.size)
        with nogil:
            ok = rd_bound_once(&self.problem, &self.options, root, steps, depth, range_data, bound_data)
        if not ok:
            raise MemoryError
        return ranges, bounds


cdef rd_evaluated evaluated(void *context, int root, const rd_range *box, double *bounds,
                            double *reached, double *places) noexcept with gil:
    """An exception is kept for the thread that waits for the search."""
    cdef Prepared prepared = <Prepared>context
    cdef Py_ssize_t cases = prepared.problem.question.case_count
    cdef _Holder holder
    try:
        holder = _Holder()
        findings = prepared.evaluate(root, *array(box, np.float64, (prepared.stages[0].width, 2)).T)
        if findings is None:
            return RD_UNFINISHED
        memcpy(bounds, holder.reals(findings.bounds, cases), cases * sizeof(double))
        memcpy(reached, holder.reals(findings.reached, cases), cases * sizeof(double))
        memcpy(places, holder.reals(findings.places, cases), cases * sizeof(double))
        return RD_EVALUATED
    except MemoryError:
        return RD_FAILED
    except BaseException as failure:
        prepared.failure = failure
        return RD_FAILED


@cython.no_gc_clear  # the threads read `prepared` until the search is freed
cdef class Search:
    """A search of the given boxes. Its threads run from `start` until it finishes or is stopped."""

    cdef rd_search *search
    cdef Prepared prepared

    def __cinit__(self, Prepared prepared not None, boxes, box_bounds, reached):
        cdef _Holder holder = _Holder()
        cdef Py_ssize_t cases = prepared.problem.question.case_count, left = len(boxes)
        cdef const uint32_t *box = <const uint32_t *>holder.hold(boxes, np.uint32, left)
        cdef const double *bounds = holder.reals(box_bounds, len(box_bounds) * cases)
        require(prepared.options.threads > 0, "a problem that was not prepared")
        self.prepared = prepared
        self.search = rd_search_new(&prepared.problem, &prepared.options)
        if not self.search:
            raise MemoryError
        rd_search_recall(self.search, holder.reals(reached, cases))
        for _ in range(len(box_bounds)):
            require(left >= 2 and left - 2 >= <Py_ssize_t>box[1], "a list of boxes that is cut short")
            prepared.check_box(box[0], box + 2, box[1])
            if not rd_search_add(self.search, box[0], box + 2, box[1], bounds):
                raise MemoryError
            left -= 2 + box[1]
            box += 2 + box[1]
            bounds += cases
        require(left == 0, "boxes without bounds")

    def __dealloc__(self):
        with nogil:
            rd_search_free(self.search)

    def start(self):
        with nogil:
            rd_search_start(self.search)

    def wait(self, double seconds):
        cdef int status
        with nogil:
            status = rd_search_wait(self.search, seconds)
        if self.prepared.failure is not None:
            raise self.prepared.failure
        return STATUSES[status]

    def stop(self):
        with nogil:
            rd_search_stop(self.search)

    def progress(self):
        cdef rd_progress progress
        with nogil:
            progress = rd_search_progress(self.search)
        return progress

    def snapshot(self, bint take_boxes):
        cdef rd_snapshot s
        cdef bint ok
        with nogil:
            ok = rd_search_snapshot(self.search, take_boxes, &s)
        if not ok:
            raise MemoryError
        cases, inputs = self.prepared.problem.question.case_count, self.prepared.stages[0].width
        try:
            return {
                "nodes": s.progress.nodes,
                "proved": s.progress.proved,
                "floor": s.progress.floor,
                "busy_seconds": s.progress.busy_seconds,
                "settled": array(s.settled, np.float64, (cases,)),
                "open": array(s.open, np.float64, (cases,)),
                "reached": array(s.reached, np.float64, (cases,)),
                "closed_at_depth": array(s.closed_at_depth, np.int64, (s.deepest + 1,)),
                "depth_bounds": array(
                    s.depth_bounds, np.float64, (self.prepared.options.depth + 1, cases)
                ),
                "witnesses": array(s.witnesses, np.float64, (s.witness_count, inputs)),
                "witness_roots": array(s.witness_roots, np.int32, (s.witness_count,)),
                "boxes": array(s.boxes, np.uint32, (s.box_words * take_boxes,)),
                "box_bounds": array(s.box_bounds, np.float64, (s.box_count * take_boxes, cases)),
                "proof": array(s.proof, np.uint32, (s.proof_words,)),
            }
        finally:
            rd_snapshot_free(&s)
