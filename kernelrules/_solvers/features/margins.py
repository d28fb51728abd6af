"""One shard's part in `lagrangian`: its rows' margins and multipliers, and sums over them.

Several classes are solved side by side, so that they share each pass over the features. Arrays
have a line for each. A row's margin is g = y·score - 1, and its share is its multiplier over its
weight. The smoothed loss asks for the share clip(position, 0, 1), where
position = centre - (g - lift) / softness.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._data.typing import Floats, Indices, Mask
from ..._parallel.shards import map_blocks
from .matrix import Features

#: The longest step, as a multiple of Newton's.
LONGEST = 2.0
#: A shard describes the slope along a step by up to this many points.
_KNOTS = 256
#: A row that has just left the bend of the loss often comes back, which would cut the next step
#: short. So it keeps this much of its curvature at each step, until less than _FADED is left.
_FADING, _FADED = 0.3, 0.02
#: A row is near the margin within this many softnesses, or times what it moved since last seen.
_REACH = 4
#: Far rows are set aside only if no more than this part of the rows is left.
_FEW = 1 / 3
#: On fewer values than this, a class's work is mostly Python's, which threads cannot share.
THREADED_VALUES = 2**18


class Smoothing(NamedTuple):
    """Each class's loss for one step."""

    softness: Floats
    #: Where the shares become the centres.
    recentred: Mask
    #: The margin that is aimed at. Just above 0, it keeps rounding from costing a huge C dearly.
    lift: float


@dataclass(frozen=True)
class Margins:
    """All rows of a shard, or those near the margin."""

    features: Features
    upper: Floats
    signs: Floats
    margins: Floats
    shares: Floats
    centres: Floats
    #: The part of the bend's curvature that each row is still given.
    bends: Floats
    #: Σ upper·share·sign·z, over all rows of the shard.
    pulls: Floats
    #: The margins when all rows were last measured.
    seen: Floats
    #: If rows are set aside: all rows as they were then, and the places of these among them.
    whole: "tuple[Margins, Indices] | None" = None

    def positions(self, line: int, smoothing: Smoothing) -> Floats:
        centres = self.shares if smoothing.recentred[line] else self.centres
        return centres[line] - (self.margins[line] - smoothing.lift) / smoothing.softness[line]

    def each(self, work: Callable[[int], Any], lines: Indices) -> list[Any]:
        """``work(line)`` for some classes, side by side."""
        features = self.features
        n_threads = features.n_threads if features.n_rows * features.width > THREADED_VALUES else 1
        return map_blocks(lambda index: work(lines[index]), len(lines), n_threads)


def measure(
    features: Features, upper: Floats, signs: Floats, shares: Floats, coef: Floats
) -> Margins:
    """All rows at these shares and coefficients, from one pass."""
    margins = np.empty_like(shares)

    def respond(part: slice, scores: Floats) -> Floats:
        margins[:, part] = signs[:, part] * scores.T - 1
        return (signs[:, part] * shares[:, part] * upper[part]).T

    pulls = features.sweep(coef.T, respond).T
    bends: Any = np.zeros(shares.shape, np.float32)
    return Margins(features, upper, signs, margins, shares, shares, bends, pulls, margins)


def sums(rows: Margins) -> tuple[Floats, Floats, Floats]:
    """The pulls, the loss, and the rows' part of the duality gap. Rows set aside have none."""
    slack = np.where(rows.margins > 0, rows.shares, rows.shares - 1) * rows.margins
    return rows.pulls, np.maximum(-rows.margins, 0) @ rows.upper, slack @ rows.upper


def review(rows: Margins, coef: Floats) -> Margins:
    """All rows, measured anew."""
    shares, centres, bends, whole = rows.shares, rows.centres, rows.bends, rows
    if rows.whole is not None:
        whole, places = rows.whole
        shares, centres, bends = whole.shares.copy(), whole.shares.copy(), 0 * whole.bends
        shares[:, places], centres[:, places] = rows.shares, rows.centres
        bends[:, places] = rows.bends
    now = measure(whole.features, whole.upper, whole.signs, shares, coef)
    return replace(now, centres=centres, bends=bends, seen=whole.seen)


def narrow(rows: Margins, lines: Mask, softness: Floats, caution: Floats) -> Margins:
    """These classes of all rows, without the rows that are far from the margin in each."""
    parts = rows.signs, rows.margins, rows.shares, rows.centres, rows.bends, rows.pulls
    signs, margins, shares, centres, bends, pulls = (part[lines] for part in parts)
    reach = _REACH * (np.abs(margins - rows.seen[lines]) + softness[:, None]) * caution[:, None]
    far = (np.abs(margins) > reach) & (shares == (margins < 0))
    near = np.flatnonzero(~far.all(axis=0))
    features, upper = rows.features, rows.upper
    whole = Margins(features, upper, signs, margins, shares, centres, bends, pulls, margins)
    if not 0 < len(near) <= _FEW * len(upper):
        return whole
    signs, margins, shares, centres, bends = (
        part.take(near, axis=1) for part in (signs, margins, shares, centres, bends)
    )
    held = signs, margins, shares, centres, bends, pulls, margins
    return Margins(features.subset(near), upper[near], *held, (whole, near))


class Bend(NamedTuple):
    """A shard's part of one class's Newton system."""

    #: What the pull lacks of the one that the loss asks for.
    pull: Floats
    #: Rows whose Gram matrix is the loss's Hessian, or that matrix if it is smaller.
    matrix: Floats
    is_gram: bool
    is_sampled: bool


def bend(rows: Margins, line: int, smoothing: Smoothing, most_rows: float) -> Bend:
    """The loss's curvature, from the rows in its bend or a sample of them."""
    shares, positions = rows.shares[line], rows.positions(line, smoothing)
    # A change of loss throws many rows out of the bend that belong there. The first step takes
    # them all to stay, and so follows the tangent of the path of optima.
    wanted = shares if smoothing.recentred[line] else positions.clip(0, 1)
    inside = (wanted > 0) & (wanted < 1)
    lack = np.where(inside, positions, wanted) - shares
    moved, features = np.flatnonzero(lack), rows.features
    pull = features.combine(moved, lack[moved] * rows.upper[moved] * rows.signs[line, moved])
    weights = np.maximum(inside, rows.bends[line]) * rows.upper / smoothing.softness[line]
    bent = np.flatnonzero(weights)
    if len(bent) >= features.width:
        return Bend(
            pull, features.gram(weights, most_rows, rough=True), True, len(bent) > most_rows
        )
    values = features.take(bent)
    values *= np.sqrt(weights[bent])[:, None]
    return Bend(pull, values, False, False)


@dataclass(frozen=True)
class Aim:
    """A step for some classes, and how their margins change along it."""

    rows: Margins
    smoothing: Smoothing
    lines: Indices
    changes: Floats


def aim(rows: Margins, smoothing: Smoothing, lines: Indices, steps: Floats) -> Aim:
    """Take one pass over the rows."""
    changes = np.zeros_like(rows.margins)

    def respond(part: slice, scores: Floats) -> Floats:
        changes[lines, part] = rows.signs[lines, part] * scores.T
        return scores[:, :0]

    rows.features.sweep(steps.T, respond)
    return Aim(rows, smoothing, lines, changes)


def slopes(move: Aim) -> list[tuple[Floats, Floats]]:
    """For each class, lengths of the step, and what the shares' change adds to the slope there.

    That is linear between the lengths at which rows enter and leave the bend.
    """
    rows, smoothing = move.rows, move.smoothing

    def knots(line: int) -> tuple[Floats, Floats]:
        starts, changes = rows.positions(line, smoothing), move.changes[line]
        rates, first = changes / smoothing.softness[line], starts.clip(0, 1)
        at_zero = (rows.shares[line] - first) @ (rows.upper * changes)
        moving = np.flatnonzero(first != (starts - LONGEST * rates).clip(0, 1))
        starts, rates = starts[moving], rates[moving]
        lengths = (np.array([starts - 1, starts]) / rates).clip(0, LONGEST).ravel()
        gains = rows.upper[moving] * changes[moving] * np.abs(rates)
        order = np.argsort(lengths)
        lengths = np.concatenate([[0], lengths[order], [LONGEST]])
        curvatures = np.concatenate([gains, -gains])[order].cumsum().clip(0)
        rises = np.concatenate([[at_zero, 0], curvatures * (lengths[2:] - lengths[1:-1])]).cumsum()
        # Of equal lengths only the last is needed.
        kept = np.flatnonzero(np.append(lengths[1:] > lengths[:-1], True))
        if len(kept) > _KNOTS:
            # Closest at the start, where a single row may end the step, and even in length too.
            places = np.geomspace(1, len(kept), _KNOTS // 2).round().astype(np.intp) - 1
            even = np.searchsorted(lengths[kept], np.linspace(0, LONGEST, _KNOTS // 2))
            kept = kept[np.union1d(places, even)]
        return lengths[kept], rises[kept]

    return rows.each(knots, move.lines)


def advance(move: Aim, lengths: Floats) -> Margins:
    """The rows after steps of these lengths, of which there is one for every class."""
    rows, smoothing = move.rows, move.smoothing
    after = replace(rows, margins=rows.margins + lengths[:, None] * move.changes)
    shares, pulls, bends = rows.shares.copy(), rows.pulls.copy(), np.zeros_like(rows.bends)

    def update(line: int) -> None:
        before = rows.shares[line]
        shares[line] = after.positions(line, smoothing).clip(0, 1)
        moved = np.flatnonzero(shares[line] != before)
        amounts = (shares[line, moved] - before[moved]) * rows.upper[moved]
        pulls[line] += rows.features.combine(moved, amounts * rows.signs[line, moved])
        if lengths[line] < 0.9:
            fading = _FADING * np.maximum((before > 0) & (before < 1), rows.bends[line])
            bends[line] = fading * (fading > _FADED)

    rows.each(update, move.lines)
    centres = np.where(smoothing.recentred[:, None], rows.shares, rows.centres)
    return replace(after, shares=shares, centres=centres, bends=bends, pulls=pulls)
