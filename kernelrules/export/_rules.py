"""Models in which every training row votes: the two rules, and the density."""

from typing import Any

import numpy as np

from .._operator.metrics import METRICS
from ..density._logarithm import LOG_RANGE
from ..density._normalising import Normalised
from ..kernels._base import Pairing
from ..kernels._program import describe
from ..rules._estimates import _TIE
from ._distances import squared_distances
from ._graph import Value
from ._kernels import inner_values, widths_of
from ._outputs import Output, checked, columns
from ._planes import planes
from ._profiles import log_of, log_profile, profile

#: Votes of at most 1 are cut at this many bits. Up to 2²⁸ leading parts then add up exactly.
_LEADING = 2.0**24


class Voters:
    """A model's training rows, in some ``order``, and what they give to the queries X."""

    def __init__(self, model: Any, X: Value, order: Any = slice(None)) -> None:
        self.X, self.program, self.metric = X, describe(model.kernel_), METRICS[model._metric]
        self.rows, self.weights = model._training["X"][order], model._training["weights"][order]
        self.bandwidth = np.full(model.n_features_in_, model.bandwidth_)
        self.widths = widths_of(self.program, self.bandwidth, model.n_features_in_)

    def squared_distances(self) -> Any:
        return squared_distances(self.metric, self.X, self.rows, self.widths, quick=False)

    def votes(self, widening: Any = None) -> tuple[Any, Any]:
        """Each row's vote over exp(shift), and each query's shift."""
        program = self.program
        if program.pairing is not Pairing.DISTANCE:
            values = inner_values(program, self.X, self.rows, self.bandwidth, False, widening)
            return values * self.weights, 0.0
        s = self.squared_distances()
        s = s if widening is None else s / (widening * widening)
        if program.inner.log_profile is None:
            return profile(program, s) * self.weights, 0.0
        return self.from_logs(log_profile(program, s))

    def from_logs(self, logs: Any) -> tuple[Any, Any]:
        shifts = np.maximum(logs.max(1, True), np.finfo(float).min)
        return np.exp(logs - shifts) * self.weights, shifts

    def nearest(self) -> Any:
        """The votes of the nearest rows alone."""
        closeness = -self.squared_distances()
        return (closeness >= closeness.max(1, True)) * self.weights


def _with_stand_ins(model: Any, voters: Voters, estimates: Any, empty: Any, read: Any) -> Any:
    """The estimates, with what ``empty_window`` asks for. ``read`` makes one from votes."""
    if model.empty_window == "raise":
        return estimates.unless(empty, "A query has an empty window, and empty_window='raise'")
    if model.empty_window == "nearest":
        return voters.X.graph.where_needed(empty, lambda: read(voters.nearest())[0], estimates)
    return np.where(
        empty, np.nan if model.empty_window == "nan" else model._fixed_stand_in(), estimates
    )


def rule_classifier(model: Any, X: Value) -> list[Output]:
    model._check_settings()
    labels, n_classes = model._training["y"], len(model.classes_)
    voters = Voters(model, X, np.argsort(labels, kind="stable"))
    edges = np.r_[0, np.bincount(labels, minlength=n_classes).cumsum()]

    def by_class(votes: Any) -> Any:
        running = np.concatenate([0 * votes[:, :1], votes.cumsum(1)], axis=1)
        return running.take(edges[1:], 1) - running.take(edges[:-1], 1)

    def read(votes: Any) -> tuple[Any, Any]:
        """The classes' shares, added up so that a tie holds at any number of rows."""
        largest = abs(votes).max(1, True)
        votes = votes / np.where(largest > 0, largest, 1) * _LEADING
        leading = np.floor(votes)
        sums = checked(by_class(leading) + by_class(votes - leading))
        top, totals = sums.max(1, True), sums.sum(1, True)
        return np.where(sums >= top * (1 - _TIE), top, sums) / totals, totals == 0

    shares, empty = read(voters.votes()[0])
    if model.outlier_label is not None and model.empty_window == "raise":
        raise ValueError(
            "with outlier_label and empty_window='raise' an empty window has a label but no "
            "probabilities, and the graph gives both at once. Choose another empty_window."
        )
    shares = _with_stand_ins(model, voters, shares, empty, read)
    winners = Output("predict", shares.argmax(1), labels=model.classes_)
    if model.outlier_label is not None:
        places = np.where(empty, n_classes, winners.values[:, None])
        winners = Output("predict", places, labels=model._with_outlier_label())
    return [winners, Output("predict_proba", shares, (n_classes,))]


def rule_regressor(model: Any, X: Value) -> list[Output]:
    model._check_settings()
    voters, targets = Voters(model, X), model._training["y"]
    X.graph.reserve(targets.shape[1])

    def read(votes: Any) -> tuple[Any, Any]:
        totals = checked(votes.sum(1, True))
        return votes @ targets / totals, totals == 0

    votes = voters.votes()[0]
    means, empty = read(votes)
    means = planes(voters, votes, targets, model.ridge_) if model._linear else means
    means = model._centre + model._unit * _with_stand_ins(model, voters, means, empty, read)
    return [columns("predict", means, targets.shape[1], model._one_target)]


def density(model: Any, X: Value) -> list[Output]:
    voters = Voters(model, X)
    kernel = Normalised(model.kernel_, model._metric, model.n_features_in_)
    log_weight = np.log(voters.weights.sum())

    def add_up(votes: Any, shifts: Any) -> Any:
        return np.log(np.maximum(checked(votes.sum(1, True)), 0)) + shifts

    def by_formula() -> Any:
        assert kernel.radial.formula is not None
        logs = log_of(kernel.radial.formula, np.sqrt(voters.squared_distances()))
        return add_up(*voters.from_logs(logs))

    logs = add_up(*voters.votes())
    if kernel.has_formula and not kernel.has_logs:
        # As `LogSums.floor`: below it, a sum of plain values may have lost digits to underflow.
        floor = log_weight + np.log(max(kernel.at_zero, 1)) - LOG_RANGE / 3
        logs = X.graph.where_needed(logs < floor, by_formula, logs)
    return [Output("score_samples", logs - (model._log_volume + log_weight))]
