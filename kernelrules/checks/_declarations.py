"""Hold what a radial kernel declares against what its profile computes."""

import numpy as np

from .._data.typing import Floats, Mask
from ..kernels import RadialKernel
from ..kernels._compiled import call_compiled
from ..kernels._composite import Composite
from ._ray import Ray


def survey_radial(kernel: RadialKernel) -> Ray:
    """The survey of a profile. A false declaration is a ``ValueError`` that names it."""
    ray = Ray(kernel)
    if isinstance(kernel, Composite):  # Its declarations follow from those of its parts.
        return ray
    _check_support(kernel, ray)
    if kernel.decreasing:
        _check_decreasing(kernel, ray)
    near = ray.r <= 1e6 * max(ray.widths)
    r, f = np.append(0, ray.r[near]), np.append(ray.origin, ray.f[near])
    r, f = r[np.isfinite(f)], f[np.isfinite(f)]
    if kernel.log_profile is not None:
        logs = kernel._at("log_profile", r)
        _compare(kernel, ray, "log_profile", "exp(log_profile)", r, f, np.exp(logs))
    if (compiled := kernel._compiled()) is not None:
        # Whether the edge of the unit ball is inside matters on data from a lattice.
        if np.isfinite(edge := ray.raw([1.0])[0]):
            r, f = np.append(r, 1.0), np.append(f, edge)
        status, values = call_compiled(compiled, r * r)
        if status:
            raise kernel._failure(f"compiled_profile returned the status {status}.")
        hint = "compiled_profile, which takes squared distances,"
        _compare(kernel, ray, "compiled_profile", hint, r, f, values)
    return ray


def _disagrees(kernel: RadialKernel, member: str, evidence: str) -> ValueError:
    return ValueError(
        f"The kernel {kernel._label()} declares {member}, which disagrees with its profile: "
        f"{evidence}. Correct the declaration or remove it."
    )


def _check_support(kernel: RadialKernel, ray: Ray) -> None:
    support = kernel._support()
    if support == np.inf:
        return
    just_beyond = support * (1 + np.geomspace(1e-12 + 100 * ray.noise, 1, 64))
    just_beyond = just_beyond[just_beyond <= ray.r[-1]]
    r = np.append(just_beyond, ray.r[ray.r > support * (1 + 100 * ray.noise)])
    f = ray.raw(r)
    size = np.nan_to_num(np.abs(f), nan=np.inf)
    if size.max(initial=0) > ray.rounding * min(ray.height, 1e6 * abs(ray.origin) or np.inf):
        at = np.argmax(size >= min(size.max(), 0.01 * ray.height))
        raise _disagrees(kernel, f"support = {support:g}", f"K({r[at]:.9g}) = {f[at]:.6g}, not 0")


def _check_decreasing(kernel: RadialKernel, ray: Ray) -> None:
    r, f = np.append(0, ray.r), np.append(ray.origin, ray.f)
    lowest = np.fmin.accumulate(f)
    scale = np.fmax(np.abs(f), abs(ray.origin) if np.isfinite(ray.origin) else 0)
    rise = np.nan_to_num(f - lowest - ray.rounding * scale, nan=0)
    if rise.max() > 0:
        high = rise.argmax()
        low = np.nanargmin(f[:high])
        evidence = f"K({r[low]:.6g}) = {f[low]:.9g} rises to K({r[high]:.6g}) = {f[high]:.9g}"
        raise _disagrees(kernel, "decreasing = True", evidence)


def _compare(
    kernel: RadialKernel, ray: Ray, member: str, name: str, r: Floats, f: Floats, other: Floats
) -> None:
    """Require equal values up to rounding. Tiny ones count too: votes are relative."""
    size = np.abs(f)
    scale = min(ray.height, 1e6 * abs(ray.origin) or np.inf)
    error = np.nan_to_num(np.abs(other - f), nan=np.inf)
    # Far out on a wave, the last bit of r matters too.
    rounding = 10 * ray.rounding + 1e-14 * r / max(ray.widths)
    wrong: Mask = error > 1e-10 * size + rounding * scale
    # A profile that gets this small does not cancel, so its small values are accurate.
    if ((size > 0) & (size < 1e-100 * scale)).any():
        faint = error > 1e-3 * size + max(1e-280 * scale, 1e-290)
        lost = faint & (f == 0)
        # The profile may be the one at fault, if it ends in x / ∞.
        if lost.any() and ray.overflows(r[lost][0]):
            faint &= ~lost
        wrong |= faint
    if wrong.any():
        at = np.where(wrong, error, -1).argmax()
        evidence = f"at r = {r[at]:.9g}, {name} gives {other[at]:.12g} where K is {f[at]:.12g}"
        raise _disagrees(kernel, member, evidence)
