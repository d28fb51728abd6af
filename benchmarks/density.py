"""Gaussian densities: fit + score_samples against exact peers, against binned FFT, and at scale."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn import neighbors

from kernelrules import KernelDensity
from kernelrules._data.typing import Floats

from . import datasets
from .harness import Table, agree, best_time, geometric_mean, peer

_FLIGHTS_ROWS, _MANY_ROWS, _GRID, _SIGMA = 50_000, 1_000_000, 256, 0.1
_CHECKED_QUERIES = 100
#: A peer that takes longer than this is timed once.
_ONE_RUN = 1.0


def _workloads(data: Path | None) -> Iterator[tuple[str, Floats, Floats, float]]:
    if data:
        flights, letter = (datasets.real(data, name, raw=True) for name in ("flights", "letter"))
        flights = flights._replace(X=flights.X[:_FLIGHTS_ROWS]).standardised()
        letter = letter.standardised()
        yield "flights", flights.X, flights.X_test, 0.1
        yield "letter", letter.X, letter.X_test, 0.5
        yield "departure minutes", flights.X[:, [1]], flights.X_test[:, [1]], 0.05
    else:
        few, many = datasets.blobs(30_000, 3), datasets.blobs(10_000, 16)
        yield "30,000 x 3", few.X, few.X_test, 0.1
        yield "10,000 x 16", many.X, many.X_test, 0.5
        yield "30,000 x 1", few.X[:, [0]], few.X_test[:, [0]], 0.05


def _ours(X: Floats, queries: Floats, sigma: float) -> Floats:
    return KernelDensity(bandwidth=sigma).fit(X).score_samples(queries)


def _scikit_learn(X: Floats, queries: Floats, sigma: float) -> Floats:
    return neighbors.KernelDensity(bandwidth=sigma, rtol=1e-9).fit(X).score_samples(queries)


def _scipy(X: Floats, queries: Floats, sigma: float) -> Floats:
    """Its kernel takes the shape of the rows' covariance, so the shape is set by hand."""
    # The constructor refuses rows that lie in a subspace, so it sees others.
    model = stats.gaussian_kde(np.random.default_rng(0).normal(size=X.T.shape))
    model.dataset, model.cho_cov = X.T, sigma * np.eye(X.shape[1])
    with np.errstate(divide="ignore"):
        return np.log(model(queries.T))


def _check(name: str, X: Floats, queries: Floats, sigma: float, found: Floats) -> float:
    """The largest error of a log density, over some of the queries."""
    chosen = np.linspace(0, len(queries) - 1, _CHECKED_QUERIES).astype(int)
    sums = [
        special.logsumexp(cdist(queries[[i]], X, "sqeuclidean") / -2 / sigma**2) for i in chosen
    ]
    direct = np.array(sums) - np.log(len(X)) - X.shape[1] / 2 * np.log(2 * np.pi * sigma**2)
    error = float(abs(found[chosen] - direct).max())
    agree(error <= 1e-9, f"density, {name}: a log density is {error:.1e} from the direct sum")
    return error


def _against_exact_peers(data: Path | None) -> None:
    table = Table(
        "Density: fit + score_samples",
        *("workload", "log error", "ours (s)", "faster peer ", "peer (s)", "ratio"),
    )
    ratios = []
    for name, *problem in _workloads(data):
        seconds, ours = best_time(partial(_ours, *problem))
        times = {}
        for rival, work in {"scikit-learn": _scikit_learn, "scipy": _scipy}.items():
            times[rival], theirs = best_time(partial(work, *problem), _ONE_RUN)
            # Not in the tails, where scikit-learn is wrong and scipy underflows.
            gap = abs(np.exp(theirs - ours.max()) - np.exp(ours - ours.max())).max()
            agree(gap <= 1e-6, f"density, {name}: {rival} differs by {gap:.1e} of the peak")
        rival = min(times, key=times.__getitem__)
        ratios.append(times[rival] / seconds)
        table.row(name, _check(name, *problem, ours), seconds, rival, times[rival], ratios[-1])
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x.")


def _against_fft(X: Floats) -> None:
    table = Table(
        f"Density: {len(X):,} normal rows on a {_GRID} x {_GRID} grid",
        *("method", "time (s)", "error / peak", "median log error", "largest log error"),
    )
    # KDEpy needs a grid that reaches past all rows.
    axis = np.linspace(-1, 1, _GRID) * (abs(X).max() + 3 * _SIGMA)
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    seconds, ours = best_time(partial(_ours, X, grid, _SIGMA))
    table.row("kernelrules", seconds, "-", "-", _check("grid", X, grid, _SIGMA, ours))
    if kdepy := peer("KDEpy"):
        theirs, binned = best_time(lambda: kdepy.FFTKDE(bw=_SIGMA).fit(X).evaluate(grid))
        errors = abs(np.log(np.maximum(binned, np.finfo(float).tiny)) - ours)
        of_peak = abs(binned - np.exp(ours)).max() / np.exp(ours.max())
        table.row("KDEpy's FFTKDE", theirs, *map(float, (of_peak, np.median(errors), errors.max())))
        print(f"\nOurs takes {seconds / theirs:.1f}x the time of the FFT.")


def _growth(X: Floats) -> None:
    table = Table("Density: normal rows that score themselves", "rows", "time (s)", "log error")
    times = []
    for rows in X[: len(X) // 10], X:
        seconds, ours = best_time(partial(_ours, rows, rows, _SIGMA), 5 * _ONE_RUN)
        table.row(f"{len(rows):,}", seconds, _check("growth", rows, rows, _SIGMA, ours))
        times.append(seconds)
    print(f"\nTen times the rows take {times[1] / times[0]:.1f}x the time.")


def run(data: Path | None) -> None:
    _against_exact_peers(data)
    X = np.random.default_rng(0).normal(size=(_MANY_ROWS, 2))
    _against_fft(X)
    _growth(X)
