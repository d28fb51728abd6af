"""Kernels whose status is known, and plain NumPy that confirms a witness."""

import math

import numpy as np
from scipy import special

from kernelrules import check_mercer, check_regularity
from kernelrules.kernels import PairwiseKernel, RadialKernel, WindowKernel

ALL = np.inf


class Profile(RadialKernel):
    """A third party's kernel that declares nothing."""

    def __init__(self, function, width=1.0, height=1.0):
        self.function = function
        self.width = width
        self.height = height

    def profile(self, r):
        return self.height * self.function(r / self.width)


class Untraced(Profile):
    """The same, with no formula to read: so it is always searched."""

    def profile(self, r):
        return super().profile(r.reshape(r.shape))


class Window(WindowKernel):
    def __init__(self, function, width=1.0, height=1.0):
        self.function = function
        self.width = width
        self.height = height

    def window(self, U):
        return self.height * self.function(U / self.width)


class Pairwise(PairwiseKernel):
    def __init__(self, function):
        self.function = function

    def pairwise(self, X, Y):
        return self.function(X, Y)


def plus(t):
    return np.maximum(t, 0)


def gauss(r):
    return np.exp(-r * r)


def norm(U, order=2):
    return np.linalg.norm(U, order, axis=-1)


def at_zero(function, value=1.0):
    return lambda r: np.where(r == 0, value, function(r))


def matern(nu):
    return at_zero(lambda r: 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r))


def wave(dim):
    """A plane wave averaged over the sphere: Mercer up to this dimension, and no further."""
    nu = dim / 2 - 1
    return at_zero(lambda r: special.gamma(nu + 1) * (2 / r) ** nu * special.jv(nu, r))


def single(function):
    return lambda r: function(r.astype(np.float32))


def spikes(width, height=lambda n: 1.0):
    def profile(r):
        n = np.round(r)
        return np.where(abs(r - n) <= width(n), height(n), 0.0)

    return profile


# Name: profile, the highest dimension in which it is Mercer, and its regularity: the highest
# dimension in which it is regular, or the condition that always fails.
PROFILES = {
    "gaussian": (gauss, ALL, ALL),
    "exponential": (lambda r: np.exp(-r), ALL, ALL),
    "powered 0.2": (lambda r: np.exp(-(r**0.2)), ALL, ALL),
    "powered 1.9": (lambda r: np.exp(-(r**1.9)), ALL, ALL),
    "powered 2.01": (lambda r: np.exp(-(r**2.01)), 0, ALL),
    "powered 3": (lambda r: np.exp(-(r**3)), 0, ALL),
    "uniform": (lambda r: 1.0 * (r <= 1), 0, ALL),
    "epanechnikov": (lambda r: plus(1 - r * r), 0, ALL),
    "bump": (lambda r: np.where(r < 1, np.exp(-1 / (1 - r * r)), 0), 0, ALL),
    "cosine": (lambda r: np.cos(np.pi / 2 * np.minimum(r, 1)), 0, ALL),
    "(1 - r²)^12": (lambda r: plus(1 - r * r) ** 12, 0, ALL),
    "cut gaussian": (lambda r: gauss(r) * (r < 3.5), 0, ALL),
    "cut cauchy": (lambda r: (r < 300) / (1 + r * r), None, ALL),
    "askey 0.9": (lambda r: plus(1 - r) ** 0.9, 0, ALL),
    "askey 1": (lambda r: plus(1 - r), 1, ALL),
    "askey 1.3": (lambda r: plus(1 - r) ** 1.3, 1, ALL),
    "askey 1.5": (lambda r: plus(1 - r) ** 1.5, 2, ALL),
    "askey 2": (lambda r: plus(1 - r) ** 2, 3, ALL),
    "askey 3": (lambda r: plus(1 - r) ** 3, 5, ALL),
    "askey 6": (lambda r: plus(1 - r) ** 6, 11, ALL),
    "spherical": (lambda r: np.where(r < 1, 1 - 1.5 * r + 0.5 * r**3, 0), 3, ALL),
    "circular": (lambda r: np.where(r < 1, np.arccos(r) - r * np.sqrt(1 - r * r), 0), 2, ALL),
    "wendland 1,1": (lambda r: plus(1 - r) ** 3 * (3 * r + 1), 1, ALL),
    "wendland 3,1": (lambda r: plus(1 - r) ** 4 * (4 * r + 1), 3, ALL),
    "wendland 3,3": (lambda r: plus(1 - r) ** 8 * (32 * r**3 + 25 * r * r + 8 * r + 1), 3, ALL),
    "wendland expanded": (lambda r: np.polyval([4, -15, 20, -10, 0, 1], r) * (r < 1), 3, ALL),
    "cauchy": (lambda r: 1 / (1 + r * r), ALL, 1),
    "cauchy^5": (lambda r: (1 + r * r) ** -5.0, ALL, 9),
    "inverse multiquadric": (lambda r: 1 / np.sqrt(1 + r * r), ALL, 0),
    "cauchy 1, 2.5": (lambda r: (1 + r) ** -2.5, ALL, 2),
    "cauchy 2.2": (lambda r: 1 / (1 + r**2.2), 0, 2),
    "inverse quartic": (lambda r: 1 / (1 + r**4), 0, 3),
    "logarithmic": (lambda r: 1 / (1 + np.log1p(r)), ALL, 0),
    "constant": (np.ones_like, ALL, 0),
    "gaussian on a floor": (lambda r: gauss(r) + 1e-6, ALL, 0),
    "gaussian with a faint tail": (lambda r: gauss(r) + 1e-20 / (1 + r) ** 2, ALL, 1),
    "nugget": (lambda r: gauss(r) + 3.0 * (r == 0), ALL, ALL),
    "sech": (lambda r: 1 / np.cosh(r), ALL, ALL),
    "logistic": (lambda r: np.exp(r) / (1 + np.exp(r)) ** 2, ALL, ALL),
    "scalar sech": (np.vectorize(lambda r: 1 / math.cosh(r)), ALL, ALL),
    "1 - tanh": (lambda r: 1 - np.tanh(r), None, ALL),
    "erfc": (special.erfc, ALL, ALL),
    "matern 0.3": (matern(0.3), ALL, ALL),
    "matern 2.5": (lambda r: (1 + r + r * r / 3) * np.exp(-r), ALL, ALL),
    "matern 30": (matern(30), ALL, ALL),
    "(1 - exp(-r))/r": (at_zero(lambda r: (1 - np.exp(-r)) / r), ALL, 0),
    "fejer": (at_zero(lambda r: 2 * (1 - np.cos(r)) / r**2), 5, 1),
    "sinc": (lambda r: np.sinc(r / np.pi), 3, "i"),
    "sinc²": (lambda r: np.sinc(r) ** 2, 5, 1),
    "ball wave": (at_zero(lambda r: 3 * (np.sin(r) - r * np.cos(r)) / r**3), 5, "i"),
    "cos": (np.cos, 1, "i"),
    "j0": (special.j0, 2, "i"),
    "wave 10": (wave(10), 10, "i"),
    "periodic": (lambda r: np.exp(-np.sin(r) ** 2), 1, 0),
    "damped cosine": (lambda r: np.exp(-r) * np.cos(r), 2, "i"),
    "undershoot": (lambda r: (1 - r) * np.exp(-r), 1, "i"),
    "silverman": (lambda r: np.exp(-r) * np.sin(r + np.pi / 4), 3, "i"),
    "gabor": (lambda r: gauss(r) * np.cos(30 * r), 1, "i"),
    "mexican hat": (lambda r: (1 - 2 * r * r / 5) * gauss(r), 5, "i"),
    "two gaussians": (lambda r: gauss(r * 1e4) + 0.01 * gauss(r / 1e4), ALL, ALL),
    "narrow flaw": (lambda r: 0.01 * np.exp(-((r * 1e6) ** 3)) + gauss(r), 0, ALL),
    "wide flaw": (lambda r: gauss(r) + 1e-3 * plus(1 - (r / 1e6) ** 2), None, ALL),
    "narrow triangle": (lambda r: plus(1 - r * 1e5) + gauss(r), 1, ALL),
    "narrow askey": (lambda r: 0.1 * plus(1 - r) ** 2 + gauss(r / 1e5), 3, ALL),
    "difference": (lambda r: gauss(r) - 2e-3 * gauss(r / 10), 2, "i"),
    "far dip": (lambda r: gauss(r) - 1e-3 * gauss((r - 20) * 10), 0, "i"),
    "near dip": (lambda r: gauss(r) - 2 * gauss((r - 0.01) * 2e3), 0, "i"),
    "ring": (lambda r: 1.0 * ((r >= 1) & (r <= 2)), 0, "ii"),
    "smooth ring": (lambda r: r * r * gauss(r), 0, "ii"),
    "shifted": (lambda r: gauss(r - 3), 0, ALL),
    "zero": (np.zeros_like, ALL, "ii"),
    "delta": (lambda r: 1.0 * (r == 0), ALL, "ii"),
    "negative": (lambda r: -gauss(r), 0, "i"),
    "parabola": (lambda r: 1 - r * r, 0, "i"),
    "multiquadric": (lambda r: np.sqrt(1 + r * r), 0, 0),
    "growing": (np.exp, 0, 0),
    "unclipped root": (lambda r: np.sqrt(1 - r * r), 0, "i"),
    "pole": (lambda r: np.where(r <= 1, 1 / np.sqrt(r), 0), 0, 0),
    "patched pole": (at_zero(lambda r: np.where(r <= 1, 1 / np.sqrt(r), 0)), 0, 0),
    "patched log pole": (at_zero(lambda r: plus(-np.log(r))), 0, 0),
    "pole on a sphere": (lambda r: gauss(r) / np.sqrt(abs(r - 0.7)), 0, 0),
    "capped pole": (lambda r: np.minimum(r**-0.5, 1e4) * (r <= 1), 0, ALL),
    "row of spikes": (spikes(lambda n: 0.4 / (1 + n) ** 2), 0, 0),
    "row of thinner spikes": (spikes(lambda n: 0.4 * 2.0**-n), 0, 0),
    "row of fading spikes": (spikes(lambda n: 0.4 / (1 + n), lambda n: np.exp(-n / 9)), 0, ALL),
    "float32 gaussian": (single(gauss), ALL, ALL),
    "float32 exponential": (single(lambda r: np.exp(-r)), ALL, ALL),
    "float32 cauchy": (single(lambda r: 1 / (1 + r * r)), ALL, 1),
    "float32 wendland": (single(lambda r: plus(1 - r) ** 4 * (4 * r + 1)), 3, ALL),
    "float32 powered 3": (single(lambda r: np.exp(-(r**3))), 0, ALL),
    "float32 cos": (single(np.cos), 1, "i"),
    "rounded gaussian": (lambda r: gauss(r).round(8), ALL, ALL),
}  # fmt: skip

# Just past their last dimension these fail by less than their rounding: the transform dips to no
# more than 2e-18 of its height, or 2e-10 in float32. In these dimensions a witness must show it.
FIRST_VISIBLE = {"askey 6": 14, "wendland 3,3": 6, "float32 wendland": 5}


def stretch(U):
    return U * np.geomspace(1, 1e3, U.shape[-1])


def shear(U):
    return np.cumsum(U, axis=-1)


WINDOWS = {
    "box": (lambda U: 1.0 * (norm(U, np.inf) <= 1), 0, ALL),
    "diamond": (lambda U: 1.0 * (norm(U, 1) <= 1), 0, ALL),
    "laplacian": (lambda U: np.exp(-norm(U, 1)), ALL, ALL),
    "chebyshev": (lambda U: np.exp(-norm(U, np.inf)), 2, ALL),
    "pyramid": (lambda U: plus(1 - norm(U, 1)), 1, ALL),
    "product triangle": (lambda U: plus(1 - abs(U)).prod(axis=-1), ALL, ALL),
    "product epanechnikov": (lambda U: plus(1 - U * U).prod(axis=-1), 0, ALL),
    "product cauchy": (lambda U: (1 / (1 + U * U)).prod(axis=-1), ALL, ALL),
    "product sinc": (lambda U: np.sinc(U).prod(axis=-1), ALL, "i"),
    "additive": (lambda U: gauss(U).mean(axis=-1), ALL, 1),
    "first feature": (lambda U: gauss(U[..., 0]), ALL, 1),
    "ridge": (lambda U: gauss(U.sum(axis=-1)), ALL, 1),
    "round cauchy": (lambda U: 1 / (1 + norm(U) ** 2), ALL, 1),
    "round askey": (lambda U: plus(1 - norm(U)) ** 2, 3, ALL),
    "stretched gaussian": (lambda U: gauss(norm(stretch(U))), ALL, ALL),
    "stretched triangle": (lambda U: plus(1 - norm(stretch(U))), 1, ALL),
    "sheared exponential": (lambda U: np.exp(-norm(shear(U))), ALL, ALL),
    "float32 gaussian": (single(lambda U: np.exp(-(U * U).sum(axis=-1))), ALL, ALL),
    "off centre": (lambda U: gauss(norm(U - 0.01)), 0, ALL),
    "lopsided": (lambda U: gauss(norm(U)) * (1 + 0.5 * np.tanh(U[..., -1])), 0, ALL),
    "one-sided": (lambda U: gauss(norm(U)) * (U[..., -1] >= 0), 0, "ii"),
    "hollow": (lambda U: norm(U) * gauss(norm(U)), 0, "ii"),
    "negative corner": (lambda U: gauss(norm(U)) * np.sign(U[..., 0] * U[..., -1] + 0.3), 0, "i"),
}  # fmt: skip


def gram_of(kernel, points):
    """The Gram matrix, from the kernel's own method."""
    with np.errstate(all="ignore"):
        if isinstance(kernel, PairwiseKernel):
            return np.asarray(kernel.pairwise(points, points), dtype=float)
        if isinstance(kernel, RadialKernel):
            points = points[:, points.any(axis=0)]
        return np.array([kernel.window(point - points) for point in points], dtype=float)


def transform(kernel, dim, frequency, damping, features=None):
    """The Fourier transform, as a share of the integral of its integrand's size."""
    r = (np.arange(400_000) + 0.5) / 400_000 * min(12 * damping, 400 / frequency)
    with np.errstate(all="ignore"):
        if isinstance(kernel, RadialKernel):
            f = kernel.profile(r.copy())
        else:
            f = kernel.window(r[:, None] * np.eye(1, features or dim))
    phase = frequency * r
    terms = f * gauss(r / damping) * special.jv(dim / 2 - 1, phase) * (r / r[-1]) ** (dim / 2)
    return terms.sum() / abs(terms).sum()


def confirm_mercer_witness(kernel, report):
    witness = report.witness
    if witness.points is None:
        assert 1 <= witness.dim <= (report.dim or ALL)
        assert transform(kernel, witness.dim, witness.frequency, witness.damping, report.dim) < 0
        return
    G = gram_of(kernel, witness.points)
    if report.failed == "finite":
        assert not np.isfinite(G).all()
    elif report.failed == "symmetry":
        assert abs(G[0, 1] - G[1, 0]) > 1e-10 * abs(G).max()
    else:
        c = witness.coefficients
        assert c @ G @ c < -1e-10 * abs(G).max() * (c @ c)
        assert np.isclose(c @ G @ c, witness.value, rtol=1e-2, atol=0)


def confirm_regularity(kernel, report):
    """The witness, and the r and β of condition (ii)."""
    with np.errstate(all="ignore"):
        if report.failed in ("i", "ii"):
            value = kernel.window(report.witness.point[None])[0]
            assert not value >= 0 if report.failed == "i" else value <= 1e-100
            return
        U = np.random.default_rng(0).normal(size=(200, report.dim))
        U *= report.radius * np.linspace(0, 1, 200)[:, None] / norm(U)[:, None]
        assert report.radius > 0
        assert 0 < report.beta <= kernel.window(U).min()


def assert_mercer(kernel, dim, sound):
    """The verdict of the search, with its witness confirmed."""
    report = check_mercer(kernel, dim)
    assert report.verdict == ("passed" if sound else "refuted"), report
    if not sound:
        confirm_mercer_witness(kernel, report)
    return report


def assert_regularity(kernel, dim, failed):
    report = check_regularity(kernel, dim)
    assert (report.verdict, report.failed) == ("refuted" if failed else "passed", failed), report
    confirm_regularity(kernel, report)
