# Grouping labels by their bytes. For objects those are addresses, and equal labels are usually one object.

cdef enum:
    MOST_KINDS = 256
    SLOT_BITS = 12


def group_alike(cnp.ndarray items not None):
    """Where each kind of item first stands, and each item's kind; or None if there are over 256 kinds."""
    cdef Py_ssize_t i, j, size = cnp.PyArray_ITEMSIZE(items), n_kinds = 0
    if items.ndim != 1 or size % 4:
        raise ValueError("Expected a vector of items that are whole words.")
    cdef const char* start = <const char*>cnp.PyArray_DATA(items)
    cdef Py_ssize_t stride = items.strides[0]
    cdef int64_t[::1] firsts = np.empty(MOST_KINDS, np.int64)
    cdef int16_t[::1] slots = np.full(1 << SLOT_BITS, -1, np.int16)
    cdef uint8_t[::1] kinds = np.empty(items.shape[0], np.uint8)
    cdef uint32_t word, slot
    for i in range(items.shape[0]):
        slot = 0
        for j in range(size // 4):
            memcpy(&word, start + i * stride + 4 * j, 4)
            slot = 33 * slot + word
        slot = <uint32_t>(slot * 0x9E3779B1U) >> (32 - SLOT_BITS)
        while slots[slot] >= 0 and memcmp(start + i * stride, start + firsts[slots[slot]] * stride, size):
            slot = (slot + 1) % (1 << SLOT_BITS)
        if slots[slot] < 0:
            if n_kinds == MOST_KINDS:
                return None
            slots[slot], firsts[n_kinds] = n_kinds, i
            n_kinds += 1
        kinds[i] = slots[slot]
    return firsts.base[:n_kinds], kinds.base
