# The body that every CPU build shares. Each file uses only those above it.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.math cimport INFINITY, fabs, fma, pow, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

import numpy as np

cnp.import_array()

include "simd.pxi"
include "elementary.pxi"
include "arrays.pxi"
include "dense.pxi"
include "sparse.pxi"
include "deep_tables.pxi"
include "sparse_products.pxi"
include "renumber.pxi"
include "repeats.pxi"
include "alike.pxi"
include "in_place.pxi"
include "products.pxi"
include "expansion.pxi"
include "block.pxi"
include "losses.pxi"
include "activations.pxi"
include "curvature.pxi"
include "slab.pxi"
include "sweep.pxi"
include "run_sweep.pxi"
include "triangle.pxi"
include "coarse.pxi"
include "coefficients.pxi"
include "predict.pxi"
include "one_row.pxi"
include "precise.pxi"
include "shuffle.pxi"
include "row_access.pxi"
include "history.pxi"
include "symmetric.pxi"
include "descent.pxi"
include "row_steps.pxi"
include "batch_steps.pxi"
include "descend.pxi"
