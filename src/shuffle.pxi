# A random order of the rows, by a Feistel network. Each place's row follows from the seed alone, so unlike swaps it
# vectorises, misses no cache, and is the same on any number of threads.

cdef enum:
    ROUNDS = 4
    PLACES_AT_ONCE = 512

cdef struct Permutation:
    # Of the numbers below n_highs << low_bits, which is a little more than is needed.
    uint32_t keys[2 * ROUNDS]
    int low_bits
    uint32_t n_highs

cdef struct Shuffle:
    Permutation permutation
    const Py_ssize_t* source  # the rows to put in order, or NULL for all
    Py_ssize_t* picks
    Py_ssize_t count
    Py_ssize_t n_parts


cdef inline uint32_t scrambled(uint32_t number, uint32_t key) noexcept nogil:
    cdef uint32_t mixed = (number + key) * 0x9E3779B1U
    return (mixed ^ (mixed >> 15)) * 0x85EBCA6BU


cdef Py_ssize_t permute(Permutation permutation, Py_ssize_t* numbers, Py_ssize_t count) noexcept nogil:
    """Returns the largest result. Each round takes all the numbers, so that their multiplications overlap."""
    cdef uint32_t highs[PLACES_AT_ONCE]
    cdef uint32_t lows[PLACES_AT_ONCE]
    cdef int turn, low_bits = permutation.low_bits
    cdef uint32_t high, n_highs = permutation.n_highs, mask = (1U << low_bits) - 1U
    cdef Py_ssize_t i, largest = 0
    for i in range(count):
        highs[i], lows[i] = numbers[i] >> low_bits, numbers[i] & mask
    for turn in range(ROUNDS):
        for i in range(count):
            lows[i] = (lows[i] + (scrambled(highs[i], permutation.keys[2 * turn]) >> 1 >> (31 - low_bits))) & mask
        for i in range(count):
            high = highs[i] + <uint32_t>(<uint64_t>scrambled(lows[i], permutation.keys[2 * turn + 1]) * n_highs >> 32)
            highs[i] = min(high, <uint32_t>(high - n_highs))
    for i in range(count):
        numbers[i] = <Py_ssize_t>highs[i] << low_bits | lows[i]
        largest = max(largest, numbers[i])
    return largest


cdef void shuffle_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef Shuffle job = (<const Shuffle*>task)[0]
    cdef Py_ssize_t i, stop, largest, start = boundary(job.count, part, job.n_parts)
    cdef Py_ssize_t last = boundary(job.count, part + 1, job.n_parts)
    while start < last:
        stop = min(last, start + PLACES_AT_ONCE)
        for i in range(start, stop):
            job.picks[i] = i
        largest = permute(job.permutation, job.picks + start, stop - start)
        for i in range(start, stop if largest >= job.count else start):
            while job.picks[i] >= job.count:  # its cycle must come back among the rows
                permute(job.permutation, job.picks + i, 1)
        for i in range(start, stop if job.source else start):
            job.picks[i] = job.source[job.picks[i]]
        start = stop


def shuffle_rows(Block source not None, Block block not None, uint64_t seed, int threads):
    """Make the block's row numbers those of `source`, in a random order."""
    cdef Shuffle job
    cdef uint64_t mixed
    cdef int i
    job.source, job.picks, job.count = source.rows.picks, <Py_ssize_t*>block.rows.picks, block.rows.count
    if not job.picks or job.picks == job.source or (job.count, block.n_stored) != (source.rows.count, source.n_stored):
        raise ValueError("Only a block with its own row numbers, for the same rows, can be shuffled.")
    for i in range(2 * ROUNDS):  # by the SplitMix64 generator
        seed += 0x9E3779B97F4A7C15ULL
        mixed = (seed ^ (seed >> 30)) * 0xBF58476D1CE4E5B9ULL
        job.permutation.keys[i] = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EBULL >> 32
    job.permutation.low_bits, job.n_parts = int(job.count).bit_length() // 2, max(1, threads)
    job.permutation.n_highs = pieces(job.count, 1LL << job.permutation.low_bits)
    run_parts(shuffle_part, &job, job.n_parts)
