# The C interface of a compiled kernel profile. It is stable: it does not change between releases.
#
# Everything here is a type or is inline, so a plugin needs this file only while it is built.

from cpython.pycapsule cimport PyCapsule_New

# Set out[i] = profile(sqrt(r2[i])) for 0 <= i < n, and return 0. Any other status is a failure.
#
# `r2` holds squared distances, already divided by the squared width. They are never negative or
# NaN. They may lie beyond the kernel's `support`, where the value must be 0. They may be infinite,
# and what is written for those is ignored.
# The two arrays do not overlap, and are valid only during the call. The function is called
# without the GIL, from several threads at once, so it must not change `user_data`.
ctypedef int (*profile_function)(
    const double* r2, double* out, Py_ssize_t n, void* user_data
) noexcept nogil


cdef inline object as_callable(profile_function function, object parameters):
    """A `scipy.LowLevelCallable`. `user_data` points to `parameters`, copied as doubles."""
    import ctypes

    import scipy

    values = (ctypes.c_double * len(parameters))(*parameters)
    capsule = PyCapsule_New(
        <void*> function, b"int (const double *, double *, Py_ssize_t, void *)", NULL
    )
    # The cast refers to `values` and the callable to the cast, which keeps the memory alive.
    return scipy.LowLevelCallable(capsule, ctypes.cast(values, ctypes.c_void_p))
