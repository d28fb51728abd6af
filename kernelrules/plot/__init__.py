"""Pictures of kernels, searches and fitted models. They need the ``plot`` extra.

Each function draws on the matplotlib axes ``ax``, or on new ones, and returns them.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as _error:
    raise ImportError(
        "kernelrules.plot needs matplotlib, which comes with the 'plot' extra: "
        "`pip install matplotlib`."
    ) from _error

from ._boundary import plot_boundary
from ._curve import plot_curve
from ._density import plot_density
from ._kernels import plot_kernel, plot_witness
from ._searches import plot_grid, plot_loo

__all__ = [
    "plot_boundary",
    "plot_curve",
    "plot_density",
    "plot_grid",
    "plot_kernel",
    "plot_loo",
    "plot_witness",
]
