"""The memory of a working set's block, and the build of the loops that solve it."""

from importlib import import_module

import numpy as np

from ..._engine import isa

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef BlockSolver block_solver() except NULL:
    build = import_module(f"{__package__}.builds.block_{isa.current()}")
    return <BlockSolver> PyCapsule_GetPointer(build.solver, "block solver")


cdef int make_room(Block* block, Py_ssize_t n, list owner) except -1:
    """Point the block at new memory for up to n variables, which ``owner`` keeps."""
    cdef Py_ssize_t stride = row_stride(n)
    cdef double[::1] space = np.empty((2 * n + WORK_VECTORS + 6) * stride)
    owner.append(space)
    block.gram = &space[(-<size_t> &space[0] % 64) // sizeof(double)]
    block.factor = block.gram + n * stride
    block.work = block.factor + n * stride
    block.beta = block.work + WORK_VECTORS * stride
    block.low, block.high = block.beta + stride, block.beta + 2 * stride
    block.score, block.free = block.beta + 3 * stride, <Py_ssize_t*> (block.beta + 4 * stride)
    return 0
