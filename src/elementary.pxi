# exp and log1p without branches, on the half-lines that the losses need. libm's do not vectorise.

cdef inline vec times_ln2_plus(vec count, vec rest) noexcept nogil:
    # The leading part of ln 2 has 32 bits, so its product with an exponent is exact.
    return count * 0.6931471803691238 + (count * 1.9082149292705877e-10 + rest)


cdef inline vec exp_nonpositive(vec x) noexcept nogil:
    """exp(x) for x <= 0, to about one ulp, subnormal results included."""
    cdef double rounder = 6755399441055744.0  # adding 1.5 * 2**52 leaves an integer in the low bits
    x = at_least(x, splat(-750))
    cdef vec rounded = x * 1.4426950408889634 + rounder
    cdef vec exponent = rounded - rounder
    cdef vec r = x - exponent * 0.6931471803691238 - exponent * 1.9082149292705877e-10
    cdef vec r2 = r * r
    cdef vec r4 = r2 * r2
    # Taylor's series to r**13, grouped so that the products overlap.
    cdef vec low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120))
    cdef vec middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880))
    cdef vec high = ((1.0 / 3628800 + r * (1.0 / 39916800))
                     + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800.0)))
    cdef vec series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    # 2**(exponent + 64) is always a normal number, so only the last product rounds into the subnormals.
    return series * from_bits((as_bits(rounded) + 1087ULL) << 52) * 5.421010862427522e-20


cdef inline vec log1p_nonnegative(vec x) noexcept nogil:
    """log(1 + x) for finite x >= 0, to about one ulp."""
    # 1 + x = power * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    cdef bitvec biased = as_bits((1.0 + x) * 1.4142135623730951) >> 52
    cdef vec exponent = from_bits(biased | 0x4330000000000000ULL) - (4503599627370496.0 + 1023)
    cdef vec f = (x - (from_bits(biased << 52) - 1.0)) * from_bits((2046ULL - biased) << 52)
    # log(1 + f) = 2 atanh(s), arranged around f, which is exact.
    cdef vec s = f / (2.0 + f)
    cdef vec z = s * s
    cdef vec z2 = z * z
    cdef vec z4 = z2 * z2
    cdef vec low = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9))
    cdef vec middle = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17))
    cdef vec series = z * (low + z4 * (middle + z4 * (2.0 / 19 + z * (2.0 / 21))))
    return times_ln2_plus(exponent, f - s * (f - series))
