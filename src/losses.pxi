# Losses see margins and targets, never X. Each works on a vector of rows.

cpdef enum Loss:
    SQUARED  # (margin - target)**2 / 2
    LOGISTIC  # targets are 0 and 1
    SOFTMAX  # a margin for each class; targets are class numbers
    HUBER  # squared within epsilon of the target, linear beyond
    HINGE  # its corner is rounded over a width of epsilon; with several margins, each class faces the rest

cdef struct LossTerms:
    vec value  # less log1p(decay)
    vec decay  # which only the logistic loss has
    vec slope
    vec curvature  # for a loss with corners, a smooth stand-in that serves to precondition


cdef inline vec one_against_rest(vec label, Py_ssize_t k) noexcept nogil:
    return where(equal(label, splat(k)), splat(1), splat(0))


cdef inline LossTerms pointwise_loss(Loss loss, vec margin, vec target, double epsilon) noexcept nogil:
    cdef LossTerms terms
    cdef vec sign, against, likelier
    terms.decay = splat(0)
    if loss == SQUARED:
        terms.slope = margin - target
        terms.value = 0.5 * terms.slope * terms.slope
        terms.curvature = splat(1)
    elif loss == HUBER:
        against = margin - target
        terms.slope = at_most(at_least(against, splat(-epsilon)), splat(epsilon))
        terms.value = terms.slope * (against - 0.5 * terms.slope)
        terms.curvature = splat(epsilon) / at_least(magnitude(against), splat(epsilon))
    elif loss == HINGE:
        sign = 1.0 - 2.0 * target
        against = 1.0 + sign * margin
        if epsilon:
            likelier = at_most(at_least(0.5 + against * (1 / epsilon), splat(0)), splat(1))
            terms.value = likelier * (against + 0.5 * epsilon * (1.0 - likelier))
        else:
            likelier = where(less(against, splat(0)), splat(0), splat(1))
            terms.value = likelier * against
        terms.slope = sign * likelier + 0.0 * margin  # a row with no slope is skipped, which must not hide infinity
        terms.curvature = splat(0.25 * epsilon) / (0.25 * epsilon * epsilon + against * against + 1e-300)
    else:
        # Seen from the wrong class, a confident right answer keeps its tiny loss and slope.
        sign = 1.0 - 2.0 * target
        against = sign * margin
        terms.decay = exp_nonpositive(-magnitude(margin))
        likelier = splat(1) / (1.0 + terms.decay)
        terms.value = at_least(against, splat(0))
        terms.slope = likelier * (sign * where(less(against, splat(0)), terms.decay, splat(1)))
        terms.curvature = terms.decay * likelier * likelier
    return terms


cdef struct Normaliser:
    vec peak  # the largest margin
    vec rest  # the sum of exp(margin - peak), less the peak's own 1, which would swallow small terms


cdef inline vec below_peak(vec margin, vec peak) noexcept nogil:
    """margin - peak, where infinite peaks share the probability."""
    return where(equal(margin, peak) & less(splat(-INFINITY), peak), splat(0), margin - peak)


cdef inline Normaliser exponentiate(const double* margins, double* out, Py_ssize_t n_classes,
                                    Py_ssize_t pitch) noexcept nogil:
    """Write exp(margin - peak) for each class."""
    cdef Normaliser found
    cdef vec gap, power, peaks = splat(-1)
    cdef bitvec at_peak
    cdef Py_ssize_t k
    found.peak, found.rest = load(margins), splat(0)
    for k in range(1, n_classes):
        found.peak = at_least(found.peak, load(margins + k * pitch))
    for k in range(n_classes):
        gap = below_peak(load(margins + k * pitch), found.peak)
        at_peak = equal(gap, splat(0))
        power = exp_nonpositive(gap)
        store(out + k * pitch, power)
        found.rest += where(at_peak, splat(0), power)
        peaks += where(at_peak, splat(1), splat(0))
    found.rest += peaks
    return found


cdef inline vec softmax_loss(double* margins, double* probabilities, Py_ssize_t n_classes, Py_ssize_t pitch,
                             vec label, vec weight) noexcept nogil:
    """Return the weighted loss, and replace the margins by their weighted slopes."""
    cdef Normaliser found = exponentiate(margins, probabilities, n_classes, pitch)
    cdef vec share = splat(1) / (1.0 + found.rest)
    cdef vec probability, gap, miss, label_gap = splat(0)
    cdef bitvec is_label
    cdef Py_ssize_t k
    for k in range(n_classes):
        is_label = equal(label, splat(k))
        gap = found.peak - load(margins + k * pitch)
        probability = load(probabilities + k * pitch) * share
        miss = where(equal(gap, splat(0)), found.rest * share, 1.0 - probability)
        label_gap = where(is_label, gap, label_gap)
        store(probabilities + k * pitch, probability)
        store(margins + k * pitch, weight * where(is_label, -miss, probability))
    return weight * (label_gap + log1p_nonnegative(found.rest))


cdef inline void apply_pointwise(Loss loss, double epsilon, Tile* tile, const double* targets, Py_ssize_t versus,
                                 double* margins, double* curvatures, double* value) noexcept nogil:
    """Unless `versus` is negative, it is the class that counts as a target of 1."""
    cdef LossTerms terms
    cdef vec target, weight, summed = splat(0), product = splat(0)
    cdef Py_ssize_t i, v
    for v in range(tile.length // LANES):
        i = v * LANES
        look_ahead(&tile.ahead, 1 if loss == SQUARED else 4)
        weight = load(tile.weights + i)
        target = load(targets + i) if versus < 0 else one_against_rest(load(targets + i), versus)
        terms = pointwise_loss(loss, load(margins + i), target, epsilon)
        summed += weight * terms.value
        if loss == LOGISTIC and tile.is_weighted:
            summed += weight * log1p_nonnegative(terms.decay)
        elif loss == LOGISTIC:  # one logarithm serves the tile. The product is kept less 1, so small terms count
            product += weight * terms.decay * (1.0 + product)
        store(margins + i, weight * terms.slope)
        store(curvatures + i, weight * terms.curvature)
    add_to(value, summed + log1p_nonnegative(product) if loss == LOGISTIC else summed)


cdef void apply_loss(Loss loss, double epsilon, Tile* tile, Py_ssize_t n_outputs, bint shared_target,
                     double* margins, double* curvatures, double* values) noexcept nogil:
    """Replace margins by weighted slopes, and add each output's loss to its vector in `values`.

    `curvatures` gets the weighted second derivatives or, for softmax, the probabilities.
    """
    cdef Py_ssize_t i, k, at, pitch = tile.columns.pitch
    cdef const double* targets
    if loss == SOFTMAX:
        for i in range(tile.length // LANES):
            at = i * LANES
            add_to(values, softmax_loss(margins + at, curvatures + at, n_outputs, pitch,
                                        load(tile.targets + at), load(tile.weights + at)))
        return
    for k in range(n_outputs):
        at = k * pitch
        targets = tile.targets if shared_target else tile.targets + at
        if loss == SQUARED:
            apply_pointwise(SQUARED, 0, tile, targets, -1, margins + at, curvatures + at, values + k * LANES)
        elif loss == LOGISTIC:
            apply_pointwise(LOGISTIC, 0, tile, targets, -1, margins + at, curvatures + at, values + k * LANES)
        else:
            apply_pointwise(loss, epsilon, tile, targets, k if loss == HINGE and n_outputs > 1 else -1,
                            margins + at, curvatures + at, values + k * LANES)


cdef void apply_curvature(Loss loss, const Tile* tile, Py_ssize_t n_outputs, const double* curvatures,
                          double* changes) noexcept nogil:
    """Replace a change of the margins by the change of the slopes that it causes."""
    cdef Py_ssize_t i, k, at, pitch = tile.columns.pitch
    cdef vec mean, weight
    for i in range(tile.length // LANES):
        mean, weight = splat(0), splat(1)
        if loss == SOFTMAX:
            weight = load(tile.weights + i * LANES)
            for k in range(n_outputs):
                at = k * pitch + i * LANES
                mean += load(curvatures + at) * load(changes + at)
        for k in range(n_outputs):
            at = k * pitch + i * LANES
            store(changes + at, weight * load(curvatures + at) * (load(changes + at) - mean))
