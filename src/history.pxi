# Products with a few long lines, such as the history of L-BFGS. On wide sparse data they rival the passes.

cdef enum:
    SECTION = 1024  # values of the vector, which stay in the first cache while the lines go by

cdef struct LineJob:
    const double* lines
    Py_ssize_t n_lines
    Py_ssize_t length
    Py_ssize_t n_parts
    double* vector
    double* factors  # one for each line, and for dot products each part has its own
    Py_ssize_t factors_pitch


cdef inline void multiply_sections(const LineJob* job, Py_ssize_t part, bint dots) noexcept nogil:
    cdef Py_ssize_t k, i, count, first = boundary(job.length, part, job.n_parts)
    cdef Py_ssize_t stop = boundary(job.length, part + 1, job.n_parts)
    cdef const double* line
    cdef double* vector
    cdef double factor
    while first < stop:
        count, vector = min(<Py_ssize_t>SECTION, stop - first), job.vector + first
        for k in range(job.n_lines):
            line = job.lines + k * job.length + first
            request(<const char*>(line + (job.length if k + 1 < job.n_lines else count)), 4 * CACHE_LINE)
            if dots:
                factor = total(partial_dot(line, vector, count // LANES))
                for i in range(count - count % LANES, count):
                    factor += line[i] * vector[i]
                job.factors[part * job.factors_pitch + k] += factor
            else:
                factor = job.factors[k]
                for i in range(count):
                    vector[i] += factor * line[i]
        first += count


cdef void dot_lines_part(const void* task, Py_ssize_t part) noexcept nogil:
    multiply_sections(<const LineJob*>task, part, True)


cdef void add_lines_part(const void* task, Py_ssize_t part) noexcept nogil:
    multiply_sections(<const LineJob*>task, part, False)


cdef LineJob plan_lines(cnp.ndarray lines, cnp.ndarray vector, int threads) except *:
    cdef Py_ssize_t length = cnp.PyArray_SIZE(vector), n_lines = cnp.PyArray_SIZE(lines) // max(1, length)
    return LineJob(doubles(lines, n_lines * length), n_lines, length, max(1, threads), doubles(vector, length), NULL,
                   round_up(n_lines, MAX_LANES) + MAX_LANES)


def dot_lines(cnp.ndarray lines not None, cnp.ndarray vector not None, int threads):
    """Each line's product with the vector, whatever their shapes."""
    vector = readable(vector)
    cdef LineJob job = plan_lines(lines, vector, threads)
    cdef cnp.ndarray sums = zeros(job.n_parts, job.factors_pitch), products = zeros(job.n_lines)
    cdef Py_ssize_t part, k
    job.factors = data_of(sums)
    run_parts(dot_lines_part, &job, job.n_parts)
    for part in range(job.n_parts):
        for k in range(job.n_lines):
            data_of(products)[k] += job.factors[part * job.factors_pitch + k]
    return products


def add_lines(cnp.ndarray vector not None, cnp.ndarray factors not None, cnp.ndarray lines not None, int threads):
    """vector += factors @ lines, in place."""
    cdef LineJob job = plan_lines(lines, vector, threads)
    job.factors = doubles(factors, job.n_lines)
    run_parts(add_lines_part, &job, job.n_parts)
