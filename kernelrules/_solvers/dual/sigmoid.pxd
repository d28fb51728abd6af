cpdef (double, double) fit_sigmoid(
    const double[::1] values, const double[::1] signs, const double[::1] weights
) noexcept nogil
