# Dense rows of any layout and type become one form: a tile that holds each column as a line of float64.
# Every later step then runs along the rows, at full vector width however few the columns are.

ctypedef fused stored:
    float
    double
    uint8_t
    int32_t
    int64_t

cdef enum:
    MOST_LINES_AHEAD = 48  # of one row; the CPU follows longer rows by itself

cdef struct Dense:
    const void* values  # NULL when absent
    int dtype  # NPY_NOTYPE if `column_types` has one for each
    Py_ssize_t n_columns
    Py_ssize_t row_step  # in elements
    Py_ssize_t column_step
    Py_ssize_t item_bytes
    const Py_ssize_t* column_starts  # in elements, for columns that are separate arrays; else NULL
    const Py_ssize_t* column_types  # if such columns are not all one float type, whose starts are then in bytes

cdef struct Span:
    # `count` consecutive rows from `first`, or the rows that `picks` lists from that position on.
    Py_ssize_t first
    Py_ssize_t count
    const Py_ssize_t* picks

cdef struct Lookahead:
    # Work on one tile requests the next from memory, a little at each tick. A burst would overflow the
    # CPU's queue of misses, so the step is set to spread the requests over the whole of the work.
    const char* next
    Py_ssize_t step


cdef inline Py_ssize_t row_at(Span span, Py_ssize_t i) noexcept nogil:
    return span.picks[span.first + i] if span.picks else span.first + i


cdef inline void look_ahead(Lookahead* ahead, int ticks) noexcept nogil:
    for _ in range(ticks):
        prefetch(ahead.next)
        ahead.next += ahead.step


cdef inline void request(const char* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(min(n_bytes // CACHE_LINE + 1, <Py_ssize_t>MOST_LINES_AHEAD)):
        prefetch(start + i * CACHE_LINE)
    prefetch(start + n_bytes - 1)


cdef Dense describe_dense(cnp.ndarray array, Py_ssize_t n_rows) except *:
    cdef Dense dense = Dense(NULL, cnp.NPY_DOUBLE, 0, 0, 0, 0, NULL, NULL)
    if array is None:
        return dense
    dense.dtype = cnp.PyArray_TYPE(array)
    if not (dense.dtype in (cnp.NPY_DOUBLE, cnp.NPY_FLOAT, cnp.NPY_UINT8, cnp.NPY_INT32, cnp.NPY_INT64)
            and array.ndim in (1, 2) and array.shape[0] == n_rows and cnp.PyArray_ISBEHAVED_RO(array)):
        raise ValueError(f"Expected {n_rows} aligned rows of float64, float32, int64, int32 or uint8.")
    dense.values = cnp.PyArray_DATA(array)
    dense.item_bytes = cnp.PyArray_ITEMSIZE(array)
    dense.n_columns = array.shape[1] if array.ndim == 2 else 1
    dense.row_step = array.strides[0] // dense.item_bytes
    dense.column_step = array.strides[1] // dense.item_bytes if array.ndim == 2 else 1
    return dense


cdef inline bint has_floats(const Dense* dense) noexcept nogil:
    return dense.dtype == cnp.NPY_DOUBLE or dense.dtype == cnp.NPY_FLOAT


cdef Dense describe_columns(list columns, Py_ssize_t n_rows, Py_ssize_t* starts, Py_ssize_t* types) except *:
    """Separate contiguous columns, addressed from the first one."""
    cdef Dense column, dense = describe_dense(columns[0] if columns else None, n_rows)
    cdef Py_ssize_t j
    for j in range(len(columns)):
        column = describe_dense(columns[j], n_rows)
        if column.n_columns != 1 or (column.row_step != 1 and n_rows > 1):
            raise ValueError("Expected contiguous columns.")
        starts[j], types[j] = <Py_ssize_t>column.values - <Py_ssize_t>dense.values, column.dtype
        if column.dtype != dense.dtype or not has_floats(&column):
            dense.dtype, dense.item_bytes, dense.column_types = cnp.NPY_NOTYPE, 1, types
    for j in range(len(columns)):
        starts[j] //= dense.item_bytes
    dense.n_columns, dense.column_step, dense.column_starts = len(columns), 0, starts
    return dense


cdef inline Py_ssize_t column_start(const Dense* dense, Py_ssize_t j) noexcept nogil:
    return dense.column_starts[j] if dense.column_starts else j * dense.column_step


cdef inline const char* address_of(const Dense* dense, Py_ssize_t row) noexcept nogil:
    return <const char*>dense.values + row * dense.row_step * dense.item_bytes


cdef inline double entry_of(const Dense* dense, Py_ssize_t row) noexcept nogil:
    """The first column's value."""
    cdef const char* address = address_of(dense, row)
    if dense.dtype == cnp.NPY_DOUBLE:
        return (<const double*>address)[0]
    if dense.dtype == cnp.NPY_UINT8:
        return (<const uint8_t*>address)[0]
    if dense.dtype == cnp.NPY_INT64:
        return (<const int64_t*>address)[0]
    return (<const float*>address)[0] if dense.dtype == cnp.NPY_FLOAT else (<const int32_t*>address)[0]


cdef inline void point_at_rows(const stored** rows, const stored* values, const Dense* dense, Span span,
                               Py_ssize_t first) noexcept nogil:
    """The span's next LANES rows. Its last row fills the places beyond its end."""
    cdef Py_ssize_t i
    for i in range(LANES):
        rows[i] = values + dense.row_step * row_at(span, min(first + i, span.count - 1))


cdef inline vec load_stored(const stored* source) noexcept nogil:
    cdef double lanes[MAX_LANES]
    cdef int i
    if stored is float or stored is double:
        return load(source)
    else:
        for i in range(LANES):
            lanes[i] = source[i]
        return load(&lanes[0])


cdef inline void pack_by_transposing(const stored* values, const Dense* dense, Span span, const double* shift,
                                     double* lines, Py_ssize_t pitch, Lookahead* ahead) noexcept nogil:
    """Rows stored one after another, turned a square of LANES x LANES at a time."""
    cdef const stored* rows[MAX_LANES]
    cdef vec square[MAX_LANES]
    cdef vec centre
    cdef Lookahead near = ahead[0]
    cdef Py_ssize_t group, block, i, column, n_columns = dense.n_columns
    for group in range(pieces(span.count, LANES)):
        point_at_rows(&rows[0], values, dense, span, group * LANES)
        for block in range(pieces(n_columns, LANES)):
            column = min(block * LANES, n_columns - LANES)  # the last square overlaps its neighbour
            centre = load(shift + column) if shift else splat(0)
            for i in range(LANES):
                square[i] = load_stored(rows[i] + column) - centre
            transpose(square)
            look_ahead(&near, pieces(LANES * LANES, 12))
            for i in range(LANES):
                store(lines + (column + i) * pitch + group * LANES, square[i])
    ahead[0] = near


cdef void pack_stored(const stored* values, const Dense* dense, Span span, const double* shift,
                      double* lines, Py_ssize_t pitch, Lookahead* ahead) noexcept nogil:
    cdef Py_ssize_t i, j, step = dense.row_step
    cdef const stored* column
    cdef const stored* upcoming
    cdef double* line
    cdef double centre
    if dense.column_step == 1 and dense.n_columns >= LANES:
        pack_by_transposing(values, dense, span, shift, lines, pitch, ahead)
        return
    for j in range(dense.n_columns):
        column, line = values + column_start(dense, j), lines + j * pitch
        centre = shift[j] if shift else 0
        if span.picks:
            for i in range(span.count):
                line[i] = column[span.picks[span.first + i] * step] - centre
        elif step == 1:
            column += span.first
            upcoming = values + column_start(dense, min(j + 2, dense.n_columns - 1)) + span.first
            for i in range(pieces(span.count * sizeof(stored), CACHE_LINE) if upcoming != column else 0):
                prefetch(<const char*>upcoming + i * CACHE_LINE)
            for i in range(span.count):
                line[i] = column[i] - centre
        else:
            for i in range(span.count):
                line[i] = column[(span.first + i) * step] - centre


cdef void pack(const Dense* dense, Span span, const double* shift,
               double* lines, Py_ssize_t pitch, Lookahead* ahead) noexcept nogil:
    """Write each column of the span, less its shift, to a line. May write to the end of the last vector."""
    if dense.dtype == cnp.NPY_DOUBLE:
        pack_stored(<const double*>dense.values, dense, span, shift, lines, pitch, ahead)
    elif dense.dtype == cnp.NPY_FLOAT:
        pack_stored(<const float*>dense.values, dense, span, shift, lines, pitch, ahead)
    elif dense.dtype == cnp.NPY_UINT8:
        pack_stored(<const uint8_t*>dense.values, dense, span, shift, lines, pitch, ahead)
    elif dense.dtype == cnp.NPY_INT32:
        pack_stored(<const int32_t*>dense.values, dense, span, shift, lines, pitch, ahead)
    elif dense.dtype == cnp.NPY_INT64:
        pack_stored(<const int64_t*>dense.values, dense, span, shift, lines, pitch, ahead)
    else:
        pack_mixed(dense, span, shift, lines, pitch, ahead)


cdef void pack_mixed(const Dense* dense, Span span, const double* shift,
                     double* lines, Py_ssize_t pitch, Lookahead* ahead) noexcept nogil:
    cdef Dense column = Dense(NULL, 0, 1, 1, 0, 0, NULL, NULL)
    cdef Py_ssize_t j, later, size
    for j in range(dense.n_columns):
        later = min(j + 2, dense.n_columns - 1)
        size = bytes_of(dense.column_types[later])
        if not span.picks:
            request(<const char*>dense.values + dense.column_starts[later] + span.first * size, span.count * size)
        column.values, column.dtype = <const char*>dense.values + dense.column_starts[j], dense.column_types[j]
        pack(&column, span, shift + j if shift else NULL, lines + j * pitch, pitch, ahead)


cdef inline Py_ssize_t bytes_of(int dtype) noexcept nogil:
    return 1 if dtype == cnp.NPY_UINT8 else 4 if dtype == cnp.NPY_FLOAT or dtype == cnp.NPY_INT32 else 8


cdef inline void aim_past(Lookahead* ahead, const Dense* dense, Span span) noexcept nogil:
    """Aim at the rows after `span`, at the pace that would have covered the span in the last tile's ticks."""
    if span.picks or not dense.n_columns <= dense.row_step <= 2 * dense.n_columns:
        return
    cdef Py_ssize_t row_bytes = dense.row_step * dense.item_bytes, size = span.count * row_bytes
    cdef const char* start = <const char*>dense.values + span.first * row_bytes
    if span.count >= 256 and size > 1_000_000:  # so large a tile would only push the present one out of the cache
        return
    if ahead.step and ahead.next > start:
        ahead.step = min(pieces(size, (ahead.next - start) // ahead.step + 1), <Py_ssize_t>CACHE_LINE)
    else:
        ahead.step = CACHE_LINE
    ahead.next = start + size
