"""Pictures of kernels, searches and decision boundaries. They need the ``plot`` extra.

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
from ._kernels import plot_kernel, plot_witness
from ._searches import plot_grid, plot_loo

__all__ = ["plot_boundary", "plot_grid", "plot_kernel", "plot_loo", "plot_witness"]
