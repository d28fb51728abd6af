"""The error falls to the Bayes error if h -> 0 and n h^d -> infinity, and not otherwise.

Usage: python examples/consistency.py [folder for the picture]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray

from kernelrules import KernelRuleClassifier

#: The class is whether a point lies in a disc, and this share of the labels is flipped.
BAYES_ERROR = 0.1
SIZES = [100, 300, 1000, 3000, 10_000, 30_000, 100_000]
SCHEDULES = {
    'bandwidth="rate": both conditions hold': "rate",
    "h = 0.5: h does not tend to 0": lambda n, d: 0.5,
    "h = 1 / n: n h² does not grow": lambda n, d: 1 / n,
}


def in_disc(X: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.hypot(*(X - 0.5).T) < 0.35


rng = np.random.default_rng(0)
queries = rng.random((10_000, 2))
errors: dict[str, list[float]] = {name: [] for name in SCHEDULES}
for n in SIZES:
    X = rng.random((n, 2))
    y = in_disc(X) ^ (rng.random(n) < BAYES_ERROR)
    for name, bandwidth in SCHEDULES.items():
        guesses = KernelRuleClassifier(bandwidth=bandwidth).fit(X, y).predict(queries)
        # The flips are averaged out exactly, which leaves only the rule's own randomness.
        wrong = np.mean(guesses != in_disc(queries))
        errors[name].append(BAYES_ERROR + (1 - 2 * BAYES_ERROR) * wrong)

figure, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
for name, curve in errors.items():
    print(f"{name}: error {curve[-1]:.3f} at n = {SIZES[-1]:,}")
    ax.semilogx(SIZES, curve, "o-", label=name)
ax.axhline(BAYES_ERROR, color="black", ls="--", lw=1, label="the Bayes error")
ax.set(xlabel="training rows n", ylabel="error", ylim=(0, None))
ax.legend(loc="lower left", ncols=2, fontsize="small")
figure.savefig(Path(*sys.argv[1:2], "consistency.png"))
