# A copy of dense rows in 8 or 16 bits. Wide rows cost what it takes to read them, so products with it are several
# times as fast, and are near enough to find a step that an exact pass then checks.
#
# Each column of a course of rows has its own unit. A 32-bit word holds two or four rows' values as its digits. A shift
# brings one to the top, and the rounding allows for the lower digits that stay behind it.

cdef enum:
    COURSE_VECTORS = 8  # of float32
    COURSE = COURSE_VECTORS * 2 * LANES  # rows
    VALUES_BETWEEN_SIGNALS = 50_000_000  # for each thread

cdef struct Coarse:
    Py_ssize_t n_rows
    Py_ssize_t n_lines  # padded to whole vectors
    int bits
    int32_t* words  # (courses, lines, COURSE * bits / 32)
    double* units  # (courses, lines)

cdef struct CoarseJob:
    Coarse coarse
    Py_ssize_t first  # course
    Py_ssize_t count
    Py_ssize_t n_parts
    double* scratch  # each part's begins with a sum for each line
    Py_ssize_t scratch_size
    Tiling tiling
    const double* coef  # or NULL for margins of 1
    const double* weights  # or NULL to leave the margins
    double* margins


cdef inline Py_ssize_t first_course(const CoarseJob* job, Py_ssize_t part) noexcept nogil:
    return job.first + job.count * part // job.n_parts


cdef inline int32_t* words_of(const Coarse* coarse, Py_ssize_t course, Py_ssize_t line, int bits) noexcept nogil:
    return coarse.words + (course * coarse.n_lines + line) * (COURSE * bits // 32)


cdef inline double round_line(const double* line, int32_t* words, int bits) noexcept nogil:
    """Returns the worth of a word's lowest bit."""
    cdef double rounder = 6755399441055744.0, base = 1 << bits, largest = 1e-290
    cdef vec peaks = splat(0), digits
    cdef Py_ssize_t i, k, per_word = 32 // bits
    for i in range(COURSE // LANES):
        peaks = at_least(peaks, magnitude(load(line + i * LANES)))
    for i in range(LANES):
        largest = max(largest, lane(peaks, i))
    cdef double scale = (base / 2 - 1) / largest
    for i in range(COURSE // LANES // per_word):
        digits = splat(0)
        for k in range(per_word):
            digits *= 1 / base
            digits += (load(line + ((i // 2 * per_word + k) * 2 + i % 2) * LANES) * scale - digits + rounder) - rounder
        store_integers(words + i * LANES, digits * (4294967296.0 / base))
    return largest * (base / (base / 2 - 1) / 4294967296.0)


cdef void round_courses(const void* task, Py_ssize_t part) noexcept nogil:
    """Also adds up each line's weighted squares."""
    cdef const CoarseJob* job = <const CoarseJob*>task
    cdef const Coarse* coarse = &job.coarse
    cdef double* scratch = job.scratch + part * job.scratch_size
    cdef double* line
    cdef vec squares
    cdef Py_ssize_t i, j, course = first_course(job, part)
    cdef Tile tile = first_tile(&job.tiling, scratch, 0, 1)
    tile.span.first, tile.stop = course * COURSE, min(coarse.n_rows, first_course(job, part + 1) * COURSE)
    while next_tile(&job.tiling, &tile):
        for j in range(coarse.n_lines):
            line, squares = <double*>tile.columns.start + j * tile.columns.pitch, splat(0)
            fill(line, tile.length, COURSE, 0)
            look_ahead(&tile.ahead, COURSE // 16)
            for i in range(COURSE // LANES):
                squares += load(tile.weights + i * LANES) * load(line + i * LANES) * load(line + i * LANES)
            scratch[j] += total(squares)
            coarse.units[course * coarse.n_lines + j] = (
                round_line(line, words_of(coarse, course, j, 8), 8) if coarse.bits == 8
                else round_line(line, words_of(coarse, course, j, 16), 16))
        course += 1


cdef inline fvec coarse_values(const int32_t* words, Py_ssize_t i, int bits) noexcept nogil:
    """Vector i of a course's line."""
    cdef int per_word = 32 // bits
    cdef wordvec digits = (<const wordvec*>words)[i // per_word] << (32 - bits - bits * (i % per_word))
    return integers_to_singles(<ivec>digits)


cdef inline void multiply_course(const CoarseJob* job, Py_ssize_t course, double* sums, float* factors,
                                 int bits) noexcept nogil:
    cdef const Coarse* coarse = &job.coarse
    cdef const double* units = coarse.units + course * coarse.n_lines
    cdef fvec margins[COURSE_VECTORS]
    cdef float by_row[COURSE]
    cdef vec products[MAX_LANES]
    cdef fvec product
    cdef Py_ssize_t block, i, j, first = course * COURSE, count = min(<Py_ssize_t>COURSE, coarse.n_rows - first)
    cdef Py_ssize_t line_bytes = COURSE * bits // 8
    cdef Lookahead ahead = Lookahead(<const char*>words_of(coarse, course + 1, 0, bits), min(line_bytes // 2, 64))
    cdef int ticks = pieces(line_bytes, 128)
    for block in range(coarse.n_lines // LANES if job.coef else 0):
        store(factors + block * LANES, load(job.coef + block * LANES) * load(units + block * LANES))
    for i in range(COURSE_VECTORS):
        margins[i] = as_singles(splat(0)) + <float>(not job.coef)
    for j in range(coarse.n_lines if job.coef else 0):
        look_ahead(&ahead, ticks)
        for i in range(COURSE_VECTORS):
            margins[i] += factors[j] * coarse_values(words_of(coarse, course, j, bits), i, bits)
    for i in range(COURSE_VECTORS):
        (<fvec*>by_row)[i] = margins[i]
    if not job.weights:
        for i in range(count):
            job.margins[first + i] = by_row[i]
        return
    for i in range(count):
        by_row[i] *= job.weights[first + i]
    for i in range(COURSE_VECTORS):
        margins[i] = (<fvec*>by_row)[i]
    for block in range(coarse.n_lines // LANES):
        look_ahead(&ahead, LANES * ticks)
        for i in range(COURSE_VECTORS):
            for j in range(LANES):
                product = margins[i] * coarse_values(words_of(coarse, course, block * LANES + j, bits), i, bits)
                products[j] = from_singles(as_singles(products[j]) + product if i else product)
        add_to(sums + block * LANES, totals(products, True) * load(units + block * LANES))


cdef void multiply_courses(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const CoarseJob* job = <const CoarseJob*>task
    cdef double* sums = job.scratch + part * job.scratch_size
    cdef Py_ssize_t course
    for course in range(first_course(job, part), first_course(job, part + 1)):
        if job.coarse.bits == 8:
            multiply_course(job, course, sums, <float*>(sums + job.coarse.n_lines), 8)
        else:
            multiply_course(job, course, sums, <float*>(sums + job.coarse.n_lines), 16)


cdef class CoarseRows:
    """A block's dense columns, the intercept's included. Products are summed in float32, so keep margins near 1."""
    cdef Coarse coarse
    cdef Scratch memory
    cdef Py_ssize_t width
    cdef int threads
    cdef readonly cnp.ndarray squares  # each column's weighted sum of them, which is not finite if a value is not

    def __cinit__(self, Block block not None, int bits, int threads):
        if bits not in (8, 16) or block.rows.count < COURSE or block.rows.sparse.n_columns or threads < 1:
            raise ValueError(f"Expected 8 or 16 bits, and at least {COURSE} dense rows.")
        cdef Py_ssize_t n_lines = round_up(block.rows.n_lines, LANES), n_courses = pieces(block.rows.count, COURSE)
        cdef Py_ssize_t used = 0, units_at = reserve(&used, n_courses * n_lines)
        cdef Py_ssize_t words_at = reserve(&used, n_courses * n_lines * COURSE * bits // 64)
        self.memory, self.width, self.threads = Scratch(used, 1), block.rows.n_lines, threads
        self.coarse = Coarse(block.rows.count, n_lines, bits, <int32_t*>(self.memory.start + words_at),
                             self.memory.start + units_at)
        cdef CoarseJob job
        used = round_up(n_lines, MAX_LANES)
        job.tiling = plan_tiling(block, 0, COURSE, COURSE, &used)
        job.first, self.squares = 0, zeros(self.width)
        while job.first < n_courses:
            job.count = min(n_courses - job.first, threads * pieces(VALUES_BETWEEN_SIGNALS, COURSE * n_lines))
            self.squares += self.run(round_courses, &job, used)
            job.first += job.count
            PyErr_CheckSignals()

    cdef cnp.ndarray run(self, Task task, CoarseJob* job, Py_ssize_t scratch_size):
        """Returns the parts' sums, added up."""
        cdef Scratch scratch = Scratch(scratch_size, self.threads)
        cdef cnp.ndarray sums = zeros(self.width)
        cdef Py_ssize_t part, j
        memset(scratch.start, 0, self.threads * scratch.size * sizeof(double))
        job.coarse, job.n_parts, job.scratch, job.scratch_size = self.coarse, self.threads, scratch.start, scratch.size
        run_parts(task, job, self.threads)
        for part in range(self.threads):
            for j in range(self.width):
                data_of(sums)[j] += scratch.start[part * scratch.size + j]
        return sums

    cdef cnp.ndarray multiply(self, cnp.ndarray coef, cnp.ndarray weights, cnp.ndarray margins):
        cdef CoarseJob job
        cdef cnp.ndarray padded = zeros(self.coarse.n_lines)
        job.first, job.count, job.coef = 0, pieces(self.coarse.n_rows, COURSE), doubles(coef, self.width)
        if job.coef:
            job.coef = <double*>memcpy(data_of(padded), job.coef, self.width * sizeof(double))
        job.weights, job.margins = doubles(weights, self.coarse.n_rows), doubles(margins, self.coarse.n_rows)
        return self.run(multiply_courses, &job, 2 * self.coarse.n_lines)

    def margins(self, cnp.ndarray coef not None):
        cdef cnp.ndarray margins = zeros(self.coarse.n_rows)
        self.multiply(readable(coef), None, margins)
        return margins

    def column_sums(self, cnp.ndarray weights not None):
        return self.multiply(None, readable(weights), None)

    def gram_times(self, cnp.ndarray coef not None, cnp.ndarray weights not None):
        """X' diag(weights) X coef."""
        return self.multiply(readable(coef), readable(weights), None)
