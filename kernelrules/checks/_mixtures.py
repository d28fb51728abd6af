"""The test for all dimensions (Schoenberg): is a profile a mixture of Gaussians?"""

import numpy as np

from ._ray import Ray

#: Below this share of the height, a factor of a sound formula may overflow or underflow.
_UNDERFLOW = 1e-100


def looks_like_a_gaussian_mixture(ray: Ray) -> bool:
    """Whether K(√s) looks completely monotone, which makes K Mercer in every dimension.

    It is when every matrix [K(√(sᵢ + sⱼ))] is positive semi-definite, and K is bounded.
    """
    if (np.diff(ray.f) > (1e-12 + 150 * ray.noise_beyond(0)) * ray.height).any():
        return False
    s = np.append(0, np.geomspace(1e-3, 30, 39))
    for scale in np.outer(ray.widths, np.geomspace(1e-2, 1e2, 9)).flat:
        H = ray.trusted(scale * np.sqrt(s[:, None] + s)) / ray.height
        tolerance = 1e-12 + 150 * ray.noise_beyond(scale * np.sqrt(s[1]))
        if np.isfinite(H).all() and np.linalg.eigvalsh(H)[0] < -tolerance:
            return False
    return not _has_an_edge(ray)


def _has_an_edge(ray: Ray) -> bool:
    """Whether log K is concave in r² somewhere, as it is before any edge and in no mixture.

    The matrices see only values near the height, but many dimensions put the weight on the tail.
    This sees each value that has digits of its own, however small it is.
    """
    floor = 1e-280 * max(ray.height, 1)
    alive = ray.r[np.abs(ray.f) > floor]
    if len(alive) < 2 or alive[-1] <= min(ray.widths):
        return False
    start, end = min(ray.widths), alive[-1]
    # Around the end, where an edge would be, and in the body.
    r = np.append(np.geomspace(start, end, 128), end * np.linspace(0.3, 1, 128))
    r = r[:, None] * np.sqrt([0.9, 1, 1.1])
    f, errors = ray.trusted(r), ray.relative_errors(r)
    exact = (errors < 1e-5) & (f > floor)
    bend = np.log(f) @ [1, -2, 1] + 1e-6 + 30 * errors.sum(axis=1)
    cut = exact[:, 1] & (f[:, 1] > _UNDERFLOW * ray.height) & (f[:, 2] == 0)
    # A formula that overflows ends in zero too. A composite hides the flag, but not the distance.
    is_cut = cut.any() and end < 1e12 * max(ray.widths) and not ray.overflows(1.1 * end)
    return bool(is_cut or (exact.all(axis=1) & (bend < 0)).any())
