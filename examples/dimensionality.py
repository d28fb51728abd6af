"""The curse of dimensionality: with more features, a window stops being local.

Usage: python examples/dimensionality.py [folder for the picture]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from kernelrules import KernelRuleClassifier

DIMENSIONS = [2, 3, 5, 8, 12, 20]

rng = np.random.default_rng(0)
spans, expected, one_factor, per_feature = [], [], [], []
for d in DIMENSIONS:
    # Two features decide the class, and the others are noise.
    X, queries = rng.uniform(-1, 1, (2, 2000, d))
    y, truth = X[:, 0] * X[:, 1] > 0, queries[:, 0] * queries[:, 1] > 0
    rule = KernelRuleClassifier().fit(X, y)
    report = rule.diagnose(queries)
    spans.append(report.span)
    expected.append(report.uniform_span)
    one_factor.append(rule.score(queries, truth))
    per_feature.append(rule.set_params(bandwidth="loo-per-feature").fit(X, y).score(queries, truth))
print(report)
print(
    f"Accuracy: {one_factor[-1]:.3f}, and {per_feature[-1]:.3f} with a bandwidth for each feature"
)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
left.plot(DIMENSIONS, spans, "o-", label="the window that leave-one-out chose")
left.plot(DIMENSIONS, expected, "k--", label="α^(1/d), for the share α of rows that it holds")
left.set(xlabel="features", ylabel="share of each feature's range", ylim=(0, 1.05))
right.plot(DIMENSIONS, one_factor, "o-", label='bandwidth="loo"')
right.plot(DIMENSIONS, per_feature, "o-", label='bandwidth="loo-per-feature"')
right.set(xlabel="features, of which two matter", ylabel="accuracy")
for ax, corner in [(left, "lower right"), (right, "lower left")]:
    ax.set_xticks(DIMENSIONS)
    ax.legend(loc=corner, fontsize="small")
figure.savefig(Path(*sys.argv[1:2], "dimensionality.png"))
