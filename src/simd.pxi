# The compiler's own vector types, as wide as this build's registers. Cython takes them for scalars, so
# arithmetic reads as usual; only a scalar on the right of `=` needs `splat`.

cdef extern from * nogil:
    """
    typedef double vec __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
    typedef float fvec __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
    typedef float half_fvec __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4), may_alias));
    typedef unsigned long long bitvec __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
    typedef unsigned half_bitvec __attribute__((vector_size(VECTOR_BYTES / 2)));
    typedef int ivec __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
    typedef int half_ivec __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4), may_alias));
    typedef unsigned wordvec __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
    typedef long long longvec __attribute__((vector_size(VECTOR_BYTES)));
    typedef double vec2 __attribute__((vector_size(16), aligned(8), may_alias));
    typedef double quad __attribute__((vector_size(VECTOR_BYTES > 16 ? 32 : 16), aligned(8), may_alias));
    static const unsigned long long lane_numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    #define LANES (VECTOR_BYTES / 8)
    #define splat(x) ((double)(x) - (vec){0})
    #define QUAD ((int)sizeof(quad) / 8)
    #define pair_of(a, b) ((vec2){a, b})
    #define IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
    #define lane(v, i) ((v)[i])
    #define as_bits(v) ((bitvec)(v))
    #define from_bits(v) ((vec)(v))
    #define as_singles(v) ((fvec)(v))
    #define low_singles(v) ((half_fvec)__builtin_convertvector(v, half_bitvec))
    #define less(a, b) ((bitvec)((a) < (b)))
    #define equal(a, b) ((bitvec)((a) == (b)))
    #define narrow(v) __builtin_convertvector(v, half_fvec)
    #define load_once(address) (*(const volatile vec*)(address))
    #define prefetch(address) __builtin_prefetch(address)
    #define as_integers(v) ((ivec)(v))
    #define as_words(v) ((wordvec)(v))
    #define integers_to_singles(v) __builtin_convertvector(v, fvec)
    #define store_integers(address, v) (*(half_ivec*)(address) = __builtin_convertvector(v, half_ivec))
    #ifdef __x86_64__
    #include <immintrin.h>
    #define ON_X86 1
    #define larger(a, b) ((vec)x86(max_pd)(a, b))
    #define smaller(a, b) ((vec)x86(min_pd)(a, b))
    #else
    #define ON_X86 0
    #define larger(a, b) (a)
    #define smaller(a, b) (a)
    #endif
    #if VECTOR_BYTES == 64
    #define x86(name) _mm512_##name
    #elif VECTOR_BYTES == 32
    #define x86(name) _mm256_##name
    #elif ON_X86
    #define x86(name) _mm_##name
    #endif
    #if VECTOR_BYTES == 64 && defined(__AVX512VNNI__)
    #define plus_pair_products(sums, a, b) (ivec)x86(dpwssd_epi32)((longvec)(sums), (longvec)(a), (longvec)(b))
    #elif ON_X86
    #define plus_pair_products(sums, a, b) ((sums) + (ivec)x86(madd_epi16)((longvec)(a), (longvec)(b)))
    #else
    #define plus_pair_products(sums, a, b) (sums)
    #endif
    #if VECTOR_BYTES > 16
    #define quad_of(a, b, c, d) ((quad){a, b, c, d})
    #else
    #define quad_of(a, b, c, d) ((quad){a, b})
    #endif
    #if VECTOR_BYTES > 16  // GCC's own conversion takes two halves and joins them
    #define widen(v) ((vec)x86(cvtps_pd)(v))
    #else
    #define widen(v) __builtin_convertvector(v, vec)
    #endif
    #ifdef __clang__
    #define HAS_SHUFFLE 0
    #define shuffle(a, b, picks) (a)
    #else
    #define HAS_SHUFFLE 1
    #define shuffle(a, b, picks) __builtin_shuffle(a, b, picks)
    #endif
    """
    ctypedef double vec
    ctypedef float fvec
    ctypedef float half_fvec
    ctypedef unsigned long long bitvec
    ctypedef int ivec
    ctypedef unsigned wordvec
    ctypedef double vec2
    ctypedef double quad  # four lanes, or two where vectors have no more
    const unsigned long long* lane_numbers
    enum:
        LANES
        QUAD
        IS_LITTLE_ENDIAN
        HAS_SHUFFLE
        ON_X86  # which alone has `plus_pair_products`, `larger` and `smaller`
    vec splat(double x)
    quad quad_of(double a, double b, double c, double d)
    double quarter "lane"(quad v, Py_ssize_t i)
    double lane(vec v, Py_ssize_t i)
    unsigned long long bit_lane "lane"(bitvec v, Py_ssize_t i)
    vec2 pair_of(double a, double b)
    double half "lane"(vec2 v, Py_ssize_t i)
    bitvec as_bits(vec v)
    vec from_bits(bitvec v)
    fvec as_singles(vec v)
    vec from_singles "from_bits"(fvec v)
    half_fvec low_singles(bitvec v)
    float single_lane "lane"(fvec v, Py_ssize_t i)
    ivec as_integers(vec v)
    wordvec as_words(fvec v)
    fvec integers_to_singles(ivec v)
    void store_integers(int32_t* address, vec v)
    ivec plus_pair_products(ivec sums, vec a, vec b)  # of int16: each sum gets two neighbours' products
    vec larger(vec a, vec b)  # b if either is NaN
    vec smaller(vec a, vec b)
    bitvec less(vec a, vec b)
    bitvec equal(vec a, vec b)
    half_fvec narrow(vec v)
    vec widen(half_fvec v)
    vec load_once(const void* address)  # or GCC reloads the operand for each product
    void prefetch(const void* address)
    vec shuffle(vec a, vec b, bitvec picks)

cdef enum:
    MAX_LANES = 8
    CACHE_LINE = 64
    SECOND_CACHE = 1 << 20  # bytes

ctypedef fused real:
    float
    double

ctypedef fused summable:
    float
    double
    int64_t


cdef inline vec load(const real* source) noexcept nogil:
    if real is double:
        return (<const vec*>source)[0]
    else:
        return widen((<const half_fvec*>source)[0])


cdef inline vec2 load_pair(const summable* source) noexcept nogil:
    if summable is double:
        return (<const vec2*>source)[0]
    else:
        return pair_of(source[0], source[1])


cdef inline void store(real* target, vec v) noexcept nogil:
    if real is double:
        (<vec*>target)[0] = v
    else:
        (<half_fvec*>target)[0] = narrow(v)


cdef inline void add_to(double* target, vec v) noexcept nogil:
    store(target, load(target) + v)


cdef inline vec where(bitvec condition, vec yes, vec no) noexcept nogil:
    return from_bits((condition & as_bits(yes)) | (~condition & as_bits(no)))


cdef inline vec at_least(vec v, vec floor) noexcept nogil:
    """The larger of the two; a NaN in `v` stays."""
    return larger(floor, v) if ON_X86 else where(less(v, floor), floor, v)


cdef inline vec at_most(vec v, vec ceiling) noexcept nogil:
    return smaller(ceiling, v) if ON_X86 else where(less(ceiling, v), ceiling, v)


cdef inline vec magnitude(vec v) noexcept nogil:
    return from_bits(as_bits(v) & 0x7FFFFFFFFFFFFFFFULL)


cdef inline vec exchange(vec a, vec b, int distance, bint upper) noexcept nogil:
    """Alternate runs of `distance` lanes from a and b: the lower run of each pair, or the upper."""
    cdef bitvec numbers = (<const bitvec*>lane_numbers)[0]
    cdef bitvec picks = (numbers + <unsigned long long>(distance * upper)
                         + (numbers & <unsigned long long>distance)
                         * <unsigned long long>(LANES // distance - 1))
    cdef vec mixed = a
    cdef int i, pick
    if HAS_SHUFFLE:
        return shuffle(a, b, picks)
    for i in range(LANES):
        pick = bit_lane(picks, i)
        (<double*>&mixed)[i] = lane(a, pick % LANES) if pick < LANES else lane(b, pick % LANES)
    return mixed


cdef inline void transpose(vec* square) noexcept nogil:
    cdef int stage, i, distance
    cdef vec lower
    for stage in range(3):
        distance = 1 << stage
        for i in range(LANES):
            if distance < LANES and not i & distance:
                lower = exchange(square[i], square[i + distance], distance, False)
                square[i + distance] = exchange(square[i], square[i + distance], distance, True)
                square[i] = lower


cdef inline vec totals(vec* square, bint single) noexcept nogil:
    """Lane i is the sum of square[i], whose lanes hold two float32 each if `single`. Overwrites `square`."""
    cdef int stage, i, distance
    cdef vec lower, upper
    for stage in range(3):
        distance = 1 << stage
        for i in range(LANES):
            if distance < LANES and i % (2 * distance) == 0:
                lower = exchange(square[i], square[i + distance], distance, False)
                upper = exchange(square[i], square[i + distance], distance, True)
                square[i] = from_singles(as_singles(lower) + as_singles(upper)) if single else lower + upper
    if single:
        upper = from_bits(as_bits(square[0]) >> 32)
        return widen(low_singles(as_bits(from_singles(as_singles(square[0]) + as_singles(upper)))))
    return square[0]


cdef inline vec spread_total(vec v) noexcept nogil:
    """The sum of the lanes, in every lane."""
    cdef int stage
    for stage in range(3):
        if 1 << stage < LANES:
            v = exchange(v, v, 1 << stage, False) + exchange(v, v, 1 << stage, True)
    return v


cdef inline double total(vec v) noexcept nogil:
    return lane(spread_total(v), 0)


cdef inline Py_ssize_t pieces(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return pieces(count, multiple) * multiple
