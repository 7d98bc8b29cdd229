# Gradient descent on batches of any size: w <- w - rate * M (mean gradient + alpha w).
#
# M is the identity (the textbook update), a diagonal or a full matrix. With a preconditioner, no row may carry
# its own margin past what its loss justifies, so outliers and heavy weights cannot throw the iterate off.

cdef struct Descent:
    Rows rows
    Span span
    Loss loss
    double epsilon
    Py_ssize_t n_outputs
    double weight_unit  # one over the mean weight
    double alpha
    Py_ssize_t rows_ahead  # how far on a batch prefetches
    const double* scales  # a diagonal M, or the diagonal stand-in for a full one; or NULL
    const double* matrix  # or NULL; with it, sparse rows are made dense
    const double* drift  # (width, outputs), added to every preconditioned gradient; or NULL
    Py_ssize_t n_matrices  # one, or one for each output
    bint averaging
    double* taken_slopes  # for dual ascent: (stored rows, outputs), whose steps add up to the coefficients; or NULL
    double intercept_entry
    # Columns that are updated in full at every step, a padded vector for each output.
    Py_ssize_t n_dense
    Py_ssize_t pitch
    double* coef
    double* summed
    double* decay  # the penalty's pull on each
    double* dense_scales
    double* buffers  # STRETCH rows
    double* direction  # room for 2 * GROUP steps', and one more vector
    const double* pending  # the direction of a row's step that is still to be taken, or NULL
    double* lengths  # of that step, for each output
    double* margins  # the next row's, without it
    double* overlaps  # what it takes from those, for a slope of one
    double* gradient
    # Sparse columns. The coefficients are `shrinkage` times the table, and their sum over the steps is
    # `sparse_summed` plus `shrinkage_sum` times the table, so a step touches only its rows' non-zeros.
    Sparse sparse
    Table table
    Table sparse_summed
    double shrinkage
    double shrinkage_sum
    double owed_rate  # the rates of the steps whose preconditioned penalty is still to be applied
    Py_ssize_t owed_rows
    Py_ssize_t rows_per_settlement
    # A vector for each output, with a lane for each row.
    double* slopes
    double* spare
    double* batch_slopes
    double squared_slopes


cdef inline vec find_slopes(Descent* job, double* slopes, vec target, vec weight) noexcept nogil:
    """Replace the margins in `slopes` by weighted slopes. Returns the curvature that limits each row's step."""
    cdef LossTerms terms
    cdef vec steepest = splat(0)
    cdef Py_ssize_t k
    if job.loss == SOFTMAX:
        softmax_loss(slopes, job.spare, job.n_outputs, LANES, target, weight)
    else:
        for k in range(job.n_outputs):
            terms = pointwise_loss(job.loss, load(slopes + k * LANES),
                                   one_against_rest(target, k) if job.n_outputs > 1 else target, job.epsilon)
            store(slopes + k * LANES, weight * terms.slope)
            if job.loss == SQUARED or job.loss == HUBER:
                return weight * terms.curvature
    for k in range(job.n_outputs):
        steepest = at_least(steepest, magnitude(load(slopes + k * LANES)))
    return 0.5 * steepest  # a classifier's margin moves by at most 2


cdef inline void gather_sparse(Descent* job, Span span, double* slopes, double* leverages) noexcept nogil:
    cdef Py_ssize_t k
    fill(job.spare, 0, job.n_outputs * LANES, 0)
    cdef Sparse sparse = job.sparse  # a copy, so that the job itself can live in registers
    apply_sparse(GATHER, &sparse, span, job.table, job.spare, LANES)
    for k in range(job.n_outputs):
        add_to(slopes + k * LANES, job.shrinkage * load(job.spare + k * LANES))
    if job.scales:
        apply_sparse(GATHER_SQUARES, &sparse, span, Table(<double*>job.table.scales, 1, 1, NULL), leverages, 1)


cdef inline void scatter_sparse(Descent* job, Span span, double* slopes, Py_ssize_t pitch,
                                double rate) noexcept nogil:
    """Take the step in the sparse columns. Overwrites the slopes."""
    cdef double factor = -rate / span.count
    cdef Sparse sparse = job.sparse
    if not job.scales:
        job.shrinkage *= 1 - rate * job.alpha
        # The sum's two parts cancel more as the shrinkage falls.
        if not (1e-3 if job.averaging else 1e-100) < fabs(job.shrinkage) < 1e100:
            settle(job)
    if pitch == 1 and job.loss == HINGE and all_zero(slopes, 0, job.n_outputs):
        job.shrinkage_sum += job.averaging * job.shrinkage
        return
    rescale(slopes, job.n_outputs, span.count, pitch, factor / job.shrinkage)
    apply_sparse(SCATTER, &sparse, span, job.table, slopes, pitch)
    if job.averaging:
        rescale(slopes, job.n_outputs, span.count, pitch, -job.shrinkage_sum)
        apply_sparse(SCATTER, &sparse, span, job.sparse_summed, slopes, pitch)
        job.shrinkage_sum += job.shrinkage


cdef inline void rescale(double* lines, Py_ssize_t n_lines, Py_ssize_t count, Py_ssize_t pitch,
                         double factor) noexcept nogil:
    cdef Py_ssize_t i, k
    for k in range(n_lines):
        for i in range(count):
            lines[k * pitch + i] *= factor


cdef inline void settle(Descent* job) noexcept nogil:
    """Apply what was put off: the sparse columns' shrinkage, a preconditioned penalty and the drift."""
    cdef Py_ssize_t j, k, step = job.table.step
    cdef double factor = job.shrinkage, pull = job.owed_rate * job.alpha
    cdef double* coef
    cdef double* spare = job.direction + 2 * GROUP * job.n_outputs * job.pitch
    for j in range(job.sparse.n_columns):
        if job.scales:
            factor = 1 / (1 + pull * job.table.scales[j])
        for k in range(j * step, j * step + job.n_outputs):
            if job.averaging:
                job.sparse_summed.values[k] += job.shrinkage_sum * job.table.values[k]
            job.table.values[k] *= factor
    for k in range(job.n_outputs if job.matrix and pull else 0):
        coef = job.coef + k * job.pitch
        memcpy(job.gradient, coef, job.pitch * sizeof(double))
        job.gradient[0] *= not job.rows.intercept
        precondition(job, k, job.gradient, spare)
        for j in range(job.n_dense):
            coef[j] -= pull * spare[j]
    for j in range(job.rows.width if job.drift else 0):
        for k in range(job.n_outputs):
            coef = job.coef + k * job.pitch + j if j < job.n_dense else job.table.values + (j - job.n_dense) * step + k
            coef[0] -= job.owed_rate * job.drift[j * job.n_outputs + k]
    job.shrinkage, job.shrinkage_sum, job.owed_rate, job.owed_rows = 1, 0, 0, 0


cdef inline const double* precondition(Descent* job, Py_ssize_t output, const double* vector,
                                       double* out) noexcept nogil:
    cdef Py_ssize_t i
    if job.matrix:
        symmetric_times(job.matrix + (output if job.n_matrices > 1 else 0) * job.n_dense * job.pitch, job.n_dense,
                        &vector, 1, out, 0)
    elif job.scales:
        for i in range(job.pitch // LANES):
            (<vec*>out)[i] = (<const vec*>vector)[i] * (<vec*>job.dense_scales)[i]
    else:
        return vector
    return out


cdef inline void move_dense(Descent* job, Py_ssize_t output, const double* direction, double length,
                            double rate) noexcept nogil:
    """Decay one output's coefficients at `rate`, and step."""
    cdef vec* coef = <vec*>(job.coef + output * job.pitch)
    cdef Py_ssize_t i, n_vectors = job.pitch // LANES
    for i in range(n_vectors):
        coef[i] = (1.0 - rate * (<const vec*>job.decay)[i]) * coef[i] - length * (<const vec*>direction)[i]
    for i in range(n_vectors if job.averaging else 0):
        (<vec*>(job.summed + output * job.pitch))[i] += coef[i]


cdef inline double weight_of(const Descent* job, Py_ssize_t row) noexcept nogil:
    return job.weight_unit * (entry_of(&job.rows.weights, row) if job.rows.weights.values else 1)
