# A block of rows as the kernels see it: the columns [1 | dense | sparse], with targets and weights.

cdef struct Rows:
    Py_ssize_t count
    const Py_ssize_t* picks  # the rows in use, or NULL for all
    bint intercept
    Dense dense
    const double* shift  # taken from each dense column
    Dense row_shift  # taken from each dense row; this centres a transposed matrix
    Expansion expansion  # replaces the dense columns by terms in them
    Sparse sparse
    Dense targets
    Dense weights
    Py_ssize_t n_lines  # columns held in a tile: the intercept and the dense ones
    Py_ssize_t width
    Py_ssize_t n_head  # the columns after these are exclusive, so a Gram keeps only their diagonal


cdef class Block:
    """Pointers to a block's arrays, which it keeps alive. Nothing is copied."""
    cdef Rows rows
    cdef Py_ssize_t n_stored
    cdef tuple arrays

    def __cinit__(self, dense, sparse, bint intercept, shift=None, targets=None, weights=None,
                  cnp.ndarray picks=None, row_shift=None, expansion=None, Py_ssize_t n_exclusive=0):
        """`dense` is an array or a list of columns. Each row's last sparse value must be its only one in the last
        `n_exclusive` columns."""
        cdef bint is_list = isinstance(dense, list)
        cdef Py_ssize_t n_stored = len(dense[0] if is_list else dense) if sparse is None else sparse.shape[0]
        cdef cnp.ndarray starts = np.empty(2 * len(dense), np.intp) if is_list else None
        cdef Rows* rows = &self.rows
        shift = readable(shift)
        if expansion is not None:
            expansion = readable(expansion[0], cnp.NPY_INTP), readable(expansion[1])
        self.arrays = (tuple(dense) if is_list else dense, starts, shift, targets, weights, picks, row_shift, expansion,
                       None if sparse is None else (sparse.data, sparse.indices, sparse.indptr))
        self.n_stored, rows.count, rows.intercept = n_stored, n_stored, intercept
        if is_list:
            rows.dense = describe_columns(dense, n_stored, <Py_ssize_t*>cnp.PyArray_DATA(starts),
                                          <Py_ssize_t*>cnp.PyArray_DATA(starts) + len(dense))
        else:
            rows.dense = describe_dense(dense, n_stored)
        rows.shift = doubles(shift, rows.dense.n_columns)
        rows.row_shift = describe_dense(row_shift, n_stored)
        rows.sparse = describe_sparse(sparse)
        rows.targets = describe_dense(targets, n_stored)
        rows.weights = describe_dense(weights, n_stored)
        rows.expansion = describe_expansion(expansion, rows.dense.n_columns)
        rows.n_lines = intercept + (rows.expansion.n_terms or rows.dense.n_columns)
        rows.width = rows.n_lines + rows.sparse.n_columns
        rows.n_head = rows.width - min(max(0, n_exclusive), rows.sparse.n_columns)
        if picks is not None:
            if not (picks.dtype == np.intp and cnp.PyArray_ISCARRAY_RO(picks)
                    and (picks.size == 0 or 0 <= picks.min() <= picks.max() < n_stored)):
                raise ValueError(f"Row numbers must be contiguous integers from 0 to {n_stored - 1}.")
            rows.picks, rows.count = <Py_ssize_t*>cnp.PyArray_DATA(picks), picks.size
            rows.sparse.n_picks = picks.size


cdef struct Tiling:
    # How a pass walks over rows [first, first + count), and where a tile lies in a thread's scratch.
    Rows rows
    Py_ssize_t first
    Py_ssize_t count
    bint in_place  # dense columns are not packed
    Py_ssize_t height  # rows in a full tile
    Py_ssize_t pitch
    Py_ssize_t columns_at
    Py_ssize_t inputs_at  # of an expansion
    Py_ssize_t targets_at
    Py_ssize_t weights_at

cdef struct Tile:
    Span span
    Py_ssize_t stop
    Py_ssize_t length  # the span's rows, padded with rows of zero weight
    Lines columns
    double* inputs
    double* targets
    double* weights
    bint is_weighted  # by more than the padding's zeros
    Lookahead ahead


cdef Tiling plan_tiling(Block block, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t least_height,
                        Py_ssize_t* used) except *:
    """A `least_height` of zero says that the pass has one column of coefficients and no other use for lines."""
    cdef Tiling tiling
    cdef const Rows* rows = &block.rows
    if not 0 <= start <= stop <= rows.count:
        raise ValueError(f"Rows {start} to {stop} are not among the block's {rows.count}.")
    cdef bint by_columns = rows.dense.row_step == 1 and not rows.picks
    tiling.in_place = (least_height == 0 and (by_columns or has_long_rows(&rows.dense)) and has_floats(&rows.dense)
                       and not rows.row_shift.values and not rows.expansion.n_terms)
    if rows.dense.row_step == 1:  # columns stored apart are read in long runs
        least_height = max(least_height, 512 if tiling.in_place and rows.n_lines <= 128 else 256)
    cdef Py_ssize_t fits_first_cache = 2560 // (rows.n_lines + 4)
    cdef Py_ssize_t height = max(least_height, min(fits_first_cache, 64 if rows.sparse.n_columns else 256))
    tiling.rows, tiling.first, tiling.count = block.rows, start, stop - start
    tiling.height = round_up(max(1, min(height - height % (DEPTH * LANES), stop - start)), DEPTH * LANES)
    if tiling.in_place and has_long_rows(&rows.dense) and rows.dense.n_columns > 64:
        tiling.height = 2 * MAX_LANES if rows.dense.n_columns <= 128 else MAX_LANES
    # An odd number of cache lines spreads the lines over the cache.
    tiling.pitch = round_up(tiling.height, DEPTH * LANES) + MAX_LANES
    tiling.columns_at = reserve(used, round_up(1 if tiling.in_place else rows.n_lines, LANES) * tiling.pitch)
    tiling.inputs_at = reserve(used, (1 + rows.dense.n_columns) * tiling.pitch if rows.expansion.n_terms else 0)
    tiling.targets_at = reserve(used, max(1, rows.targets.n_columns) * tiling.pitch)
    tiling.weights_at = reserve(used, tiling.pitch)
    return tiling


cdef inline void fill(double* line, Py_ssize_t start, Py_ssize_t stop, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        line[i] = value


cdef inline double work_before(const Rows* rows, Py_ssize_t row) noexcept nogil:
    """In stored sparse values."""
    return row * (8 + rows.n_lines / 4.0) + index_at(&rows.sparse, rows.sparse.starts, row)


cdef Py_ssize_t part_start(const Tiling* tiling, Py_ssize_t part, Py_ssize_t n_parts) noexcept nogil:
    """Sparse rows are shared by their values, since sorted texts, or the columns of words, differ greatly in length."""
    cdef const Rows* rows = &tiling.rows
    cdef Py_ssize_t middle, low = tiling.first, high = tiling.first + tiling.count
    if rows.picks or not rows.sparse.n_columns or part == 0 or part == n_parts:
        return low + boundary(tiling.count, part, n_parts)
    cdef double due = (work_before(rows, low) * (n_parts - part) + work_before(rows, high) * part) / n_parts
    while low < high:
        middle = (low + high) // 2
        if work_before(rows, middle) < due:
            low = middle + 1
        else:
            high = middle
    return low


cdef Tile first_tile(const Tiling* tiling, double* scratch, Py_ssize_t part,
                     Py_ssize_t n_parts) noexcept nogil:
    """An empty tile just before this part's rows. The scratch must be zeroed."""
    cdef Tile tile
    tile.length, tile.ahead = 0, Lookahead(<const char*>scratch, 0)
    tile.span = Span(part_start(tiling, part, n_parts), 0, tiling.rows.picks)
    tile.stop = part_start(tiling, part + 1, n_parts)
    tile.columns = Lines(scratch + tiling.columns_at,
                         tiling.rows.intercept if tiling.in_place else tiling.rows.n_lines, tiling.pitch)
    tile.targets, tile.weights = scratch + tiling.targets_at, scratch + tiling.weights_at
    tile.inputs, tile.is_weighted = scratch + tiling.inputs_at, tiling.rows.weights.values != NULL
    fill(tile.weights, 0, tiling.height, 1)
    if tiling.rows.expansion.n_terms:
        fill(tile.inputs, 0, tiling.height, 1)
    if tiling.rows.intercept:
        fill(<double*>tile.columns.start, 0, tiling.height, 1)
    return tile


cdef bint next_tile(const Tiling* tiling, Tile* tile) noexcept nogil:
    """Load the next rows, if there are any."""
    cdef const Rows* rows = &tiling.rows
    cdef Py_ssize_t i, j, pitch = tiling.pitch
    cdef double* dense = <double*>tile.columns.start + rows.intercept * pitch
    tile.span.first += tile.span.count
    tile.span.count = min(tiling.height, tile.stop - tile.span.first)
    if tile.span.count <= 0:
        return False
    tile.length = round_up(tile.span.count, LANES if tiling.in_place else DEPTH * LANES)
    aim_past(&tile.ahead, &rows.dense, tile.span)
    if rows.picks and rows.dense.column_step == 1:
        for i in range(tile.span.count, min(2 * tile.span.count, tile.stop - tile.span.first)):
            request(address_of(&rows.dense, row_at(tile.span, i)), rows.dense.n_columns * rows.dense.item_bytes)
    if rows.expansion.n_terms:
        pack(&rows.dense, tile.span, NULL, tile.inputs + pitch, pitch, &tile.ahead)
        expand(&rows.expansion, dense, tile.inputs, pitch, tile.length)
    elif not tiling.in_place:
        pack(&rows.dense, tile.span, rows.shift, dense, pitch, &tile.ahead)
    if rows.row_shift.values:
        pack(&rows.row_shift, tile.span, NULL, tile.targets, pitch, &tile.ahead)
        for j in range(rows.dense.n_columns):
            for i in range(tile.span.count):
                dense[j * pitch + i] -= tile.targets[i]
        fill(tile.targets, 0, tile.length, 0)
    pack(&rows.targets, tile.span, NULL, tile.targets, pitch, &tile.ahead)
    pack(&rows.weights, tile.span, NULL, tile.weights, pitch, &tile.ahead)
    if tile.span.count < tile.length:
        fill(tile.weights, tile.span.count, tile.length, 0)
        for j in range(tile.columns.count):
            fill(<double*>tile.columns.start + j * pitch, tile.span.count, tile.length, 0)
    return True


cdef struct Coefficients:
    const double* dense  # n_lines x depth
    Table sparse


cdef object describe_coefficients(const Rows* rows, cnp.ndarray coef, Coefficients* described):
    """Point `described` at a (width, depth) array. The caller keeps the result alive."""
    cdef Py_ssize_t depth = coef.shape[1] if coef.ndim == 2 else 1
    coef = readable(coef)
    cdef double* values = doubles(coef, rows.width * depth)
    described.dense = values
    described.sparse = Table(values + rows.n_lines * depth, depth, depth, NULL)
    return coef


cdef void request_coefficients(const Tiling* tiling, const Coefficients* coef) noexcept nogil:
    """Another core has just written the sparse columns' table. In order it arrives far sooner than by chance."""
    cdef const Sparse* sparse = &tiling.rows.sparse
    cdef Py_ssize_t i, n_bytes = sparse.n_columns * coef.sparse.step * sizeof(double)
    if n_bytes <= SECOND_CACHE and n_bytes <= 64 * tiling.count:
        for i in range(n_bytes // CACHE_LINE):
            prefetch(<const char*>coef.sparse.values + i * CACHE_LINE)


cdef inline void compute_margins(const Rows* rows, Tile* tile, const Coefficients* coef,
                                 double* margins) noexcept nogil:
    if tile.columns.count < rows.n_lines:
        fill(margins, 0, tile.length, coef.dense[0] if rows.intercept else 0)
        apply_in_place(GATHER, &rows.dense, tile.span, rows.shift, <double*>coef.dense + rows.intercept,
                       margins, &tile.ahead)
    else:
        combine(tile.columns, coef.dense, margins, coef.sparse.depth, tile.length, &tile.ahead)
    apply_sparse(GATHER, &rows.sparse, tile.span, coef.sparse, margins, tile.columns.pitch)


cdef enum:
    MOST_SAMPLED = 64


def rough_means(Block block):
    """Weighted means over a few rows spread through the block: [0 | dense columns], and the targets.

    They serve as shifts, which need only be near the data. A constant column's mean is exact. An outlier would drag
    the shift so far that the other rows lose their digits, so a lane's own mean is taken if that is far smaller.
    """
    cdef const Rows* rows = &block.rows
    cdef Py_ssize_t n_dense = rows.dense.n_columns, count = n_dense + rows.targets.n_columns
    cdef cnp.ndarray result = zeros(1 + count), spare = zeros(2 * count + 1, LANES)
    cdef double* means = data_of(result) + 1
    cdef double* lines = data_of(spare)
    cdef double* sums = lines + count * LANES
    cdef Py_ssize_t picks[MOST_SAMPLED]
    cdef double weights[MOST_SAMPLED]
    cdef double weight = 0
    cdef vec shares, by_lane, lane_shares = splat(0)
    cdef Py_ssize_t group, i, j, place = 0, n_picks = 0
    cdef Span span = Span(0, rows.count, rows.picks)
    cdef Lookahead idle = Lookahead(<const char*>lines, 0)
    fill(weights, 0, MOST_SAMPLED, 0)
    while place < rows.count and n_picks < MOST_SAMPLED:
        picks[n_picks] = row_at(span, place)
        weights[n_picks] = entry_of(&rows.weights, picks[n_picks]) if rows.weights.values else 1
        if weights[n_picks] > 0:
            weight, n_picks, place = weight + weights[n_picks], n_picks + 1, place + rows.count // 61
        place += 1
    for group in range(pieces(n_picks, LANES)):
        span = Span(group * LANES, min(<Py_ssize_t>LANES, n_picks - group * LANES), &picks[0])
        shares = load(&weights[group * LANES]) / splat(weight)
        lane_shares += shares
        pack(&rows.dense, span, NULL, lines, LANES, &idle)
        pack(&rows.targets, span, NULL, lines + n_dense * LANES, LANES, &idle)
        for j in range(count):
            if group == 0:
                means[j] = lines[j * LANES]
            add_to(sums + j * LANES, shares * (load(lines + j * LANES) - means[j]))
    for j in range(count):
        by_lane = means[j] + load(sums + j * LANES) / lane_shares
        means[j] += total(load(sums + j * LANES))
        for i in range(LANES if j < n_dense else 0):
            if 1000 * fabs(lane(by_lane, i)) < fabs(means[j]):
                means[j] = lane(by_lane, i)
    return result[:1 + n_dense], result[1 + n_dense:]
