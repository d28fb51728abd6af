"""The rows that a picture shows, and the grid of queries around them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._data.containers import column_names
from .._data.sparsity import dense
from .._data.typing import Floats
from .._data.validation import check_number, check_rows
from ._axes import literal

#: Room around the points, as a share of their range.
MARGIN = 0.08


class Rows:
    """X as ``values``, and the ``names`` of its features. A flat X is one feature."""

    def __init__(self, X: Any, picture: str, counts: tuple[int, ...]) -> None:
        if hasattr(X, "to_frame"):
            X = X.to_frame()
        elif 1 in counts and column_names(X) is None and np.ndim(X) == 1:
            X = np.ma.reshape(X, (-1, 1)) if np.ma.is_masked(X) else np.reshape(X, (-1, 1))
        values = check_rows(X, name="X")
        if (d := values.shape[1]) not in counts:
            words = {(1,): "one feature", (2,): "two features", (1, 2): "one feature or two"}
            raise ValueError(f"{picture} draws {words[counts]}, but X has {d}.")
        self._given, self.values = X, dense(values)
        self.names = [literal(n) for n in column_names(X) or [f"feature {j}" for j in range(d)]]
        self.dot_size = float(np.clip(4000 / len(self.values), 2, 20))

    def alike(self, points: Floats) -> Any:
        """The points in a table like X, since a model may ask for its columns by name."""
        X, names = self._given, column_names(self._given)
        if names is None:
            return points
        if hasattr(X, "iloc"):
            return type(X)(points, columns=X.columns)
        return getattr(type(X), "from_pydict", type(X))(dict(zip(names, points.T, strict=True)))

    def draw_ticks(self, ax: Axes) -> None:
        """One feature's values, along the foot of the axes."""
        x, foot = self.values[:, 0], ax.get_xaxis_transform()
        ax.plot(x, np.zeros(len(x)), "|", ms=14, color="dimgrey", alpha=0.5, transform=foot)


def corners(points: Floats, ask: Callable[[Floats], Any], margin: float = MARGIN) -> Floats:
    """The lowest and highest corner of a box around the points, where ``ask`` is defined."""
    room = margin * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    box = np.array([points.min(axis=0), points.max(axis=0)])
    with suppress(ValueError):  # The margin may lie beyond a pole, or outside a kernel's domain.
        ask(box + [-room, room])
        box += [-room, room]
    return box


def grid(box: Floats, resolution: int) -> Floats:
    """Points that fill the box, with the first feature changing fastest."""
    check_number("resolution", resolution, 2, 5000, integer=True)
    sides = np.meshgrid(*np.linspace(box[0], box[1], resolution).T)
    return np.column_stack([side.ravel() for side in sides])


def one_target(predicted: Any, points: Floats, picture: str) -> Any:
    predicted = np.asarray(predicted)
    if predicted.size != len(points):
        raise ValueError(f"{picture} draws one target, but the model has {predicted.shape[1]}.")
    return predicted.ravel()
