"""What every picture starts with."""

from matplotlib import pyplot
from matplotlib.axes import Axes


def given_or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def literal(name: object) -> str:
    """A user's name for something, safe from being read as a formula or hidden from a legend."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
