# The one source of every build in builds/. It fills the table that stages.pxd describes.

from cpython.pycapsule cimport PyCapsule_New
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.float cimport DBL_MAX, DBL_MIN, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint32_t

from kernelrules._engine.simd.stages cimport *

include "simd.pxi"
include "finish_stages.pxi"
include "source_stages.pxi"
include "profile_stages.pxi"
include "reduction_stages.pxi"

cdef Stages stages
stages.differences = differences
stages.products = products
stages.sparse_products = sparse_products
stages.box_distances = box_distances
stages.sift = sift
stages.minima = minima
stages.any_between = any_between
stages.profile = profile
stages.look_up = look_up
stages.call_plugin = call_plugin
stages.roots = roots
stages.accept = accept
stages.add_columns = add_columns
stages.add_squares = add_squares
stages.add_outer = add_outer

table = PyCapsule_New(&stages, "stages", NULL)
