"""Platt's sigmoid, which turns a pair of classes' decision values into probabilities."""

from libc.math cimport INFINITY, exp, fabs, log, log1p, sqrt

cdef enum:
    NEWTON_STEPS = 100
    HALVINGS = 40


cdef struct Rows:
    const double* values
    const double* signs
    const double* weights
    Py_ssize_t n
    double total, centre, width, positive_share, positive_target, negative_target


# A slope and an offset on the standardised values, with the mean loss and its derivatives there.
cdef struct Point:
    double a, b, loss, da, db, daa, dab, dbb


cpdef (double, double) fit_sigmoid(
    const double[::1] values, const double[::1] signs, const double[::1] weights
) noexcept nogil:
    """(a, b) such that expit(a·value + b) estimates the chance of a positive sign.

    The targets are pulled in from 0 and 1 as by Platt (1999), so a finite optimum exists. The
    slope a is never negative. Held-out values can run against their signs: leaving a row out
    tilts a weak model towards the other class.
    """
    cdef Rows rows = Rows(&values[0], &signs[0], &weights[0], values.shape[0], 0, 0, 0, 0, 0, 0)
    cdef Point best = descend(&rows, visit(&rows, 0, prepare(&rows)))
    cdef double mean
    if best.a < 0:  # The loss is convex, so the best slope that is allowed is 0.
        mean = rows.positive_share * rows.positive_target
        mean += (1 - rows.positive_share) * rows.negative_target
        return 0.0, log(mean / (1 - mean))
    return best.a / rows.width, best.b - best.a * rows.centre / rows.width


cdef double prepare(Rows* rows) noexcept nogil:
    """Fill in the targets and the values' scale. Returns the log-odds of the classes alone."""
    cdef double positive = 0, negative = 0, variance = 0, unit
    cdef Py_ssize_t t
    for t in range(rows.n):
        positive += rows.weights[t] * (rows.signs[t] > 0)
        negative += rows.weights[t] * (rows.signs[t] < 0)
    rows.total = positive + negative
    rows.positive_share = positive / rows.total
    for t in range(rows.n):
        rows.centre += rows.weights[t] / rows.total * rows.values[t]
    for t in range(rows.n):
        variance += rows.weights[t] / rows.total * (rows.values[t] - rows.centre) ** 2
    rows.width = sqrt(variance) if sqrt(variance) > 1e-12 * fabs(rows.centre) else INFINITY
    unit = min(rows.total / rows.n, 1.0)  # Weights are counts, and the mean row is at least one.
    positive, negative = positive / unit, negative / unit
    rows.positive_target, rows.negative_target = (positive + 1) / (positive + 2), 1 / (negative + 2)
    return log((positive + 1) / (negative + 1))


cdef Point visit(const Rows* rows, double a, double b) noexcept nogil:
    cdef Point at = Point(a, b, 0, 0, 0, 1e-12, 0, 1e-12)  # The ridge is for constant values.
    cdef double share, x, logit, target, odds, slope, bend
    cdef Py_ssize_t t
    for t in range(rows.n):
        share, x = rows.weights[t] / rows.total, (rows.values[t] - rows.centre) / rows.width
        target = rows.positive_target if rows.signs[t] > 0 else rows.negative_target
        logit = a * x + b
        odds = exp(-fabs(logit))  # of the less likely sign, which cannot overflow
        slope = share * ((1 if logit > 0 else odds) / (1 + odds) - target)
        bend = share * odds / (1 + odds) ** 2
        at.loss += share * (max(logit, 0.0) + log1p(odds) - target * logit)
        at.da, at.db = at.da + slope * x, at.db + slope
        at.daa, at.dab, at.dbb = at.daa + bend * x * x, at.dab + bend * x, at.dbb + bend
    return at


cdef Point descend(const Rows* rows, Point at) noexcept nogil:
    """Newton's method, with each step halved until the loss falls."""
    cdef double determinant, step_a, step_b
    cdef Point reached
    cdef int _step, _halving
    for _step in range(NEWTON_STEPS):
        determinant = at.daa * at.dbb - at.dab * at.dab
        step_a = (at.dbb * at.da - at.dab * at.db) / determinant
        step_b = (at.daa * at.db - at.dab * at.da) / determinant
        if step_a * at.da + step_b * at.db < 1e-14:
            break
        for _halving in range(HALVINGS):
            reached = visit(rows, at.a - step_a, at.b - step_b)
            if reached.loss < at.loss:
                break
            step_a, step_b = step_a / 2, step_b / 2
        else:
            break
        at = reached
    return at
