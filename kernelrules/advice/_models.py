"""Which model suits the features and the target."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler, StandardScaler

from ..landmarks import KernelLogisticRegression, LandmarkFeatures
from ..ridge import KernelRidgeCV, LandmarkRidge
from ..rules import KernelRuleClassifier, KernelRuleRegressor
from ..svm import SVC, SVR
from ._features import Features
from ._target import Target

_FEATURES_PER_ROW = 10
MOST_FEATURES = 1000
FEWEST_ROWS = 10
#: The exact SVM's time grows with the square of the rows, and a landmark model's in proportion.
#: Here they are about even, in geometric mean over noisy and clean data: see the last table of
#: `python -m benchmarks landmarks --data DIR`.
_MOST_SVM_ROWS = 70_000
#: As in docs/regression.md.
_MOST_SEARCH_ROWS = 10_000
#: The multiples of the features' gamma that ridge tries. Unless they are listed, it standardises
#: every feature, rare categories too.
_GAMMAS = 4.0 ** np.arange(-3, 3)
#: A very rare class does not lower C further, or the other classes would be underfitted.
_LEAST_C = 0.1
_KERNEL_NAMES = {"rbf": "Gaussian", "tanimoto": "Tanimoto", "chi2": "χ² (chi2)"}


def choose(n_rows: int, features: Features, target: Target) -> tuple[list[Any], list[str]]:
    """The last steps of the pipeline, and the reasons."""
    steps, why = _by_shape(n_rows, features, target.counts is None)
    lines = [why]
    if target.counts and target.is_uneven:
        label, count = min(target.counts.items(), key=lambda item: item[1])
        steps[-1].set_params(class_weight="balanced")
        lines.append(
            f"The classes are uneven: {label!r} has {100 * count / n_rows:.2g}% of the rows. "
            "class_weight='balanced' keeps the model from ignoring it. Judge and tune it with "
            "scoring='balanced_accuracy'."
        )
        if isinstance(steps[-1], SVC):
            C = max(round(len(target.counts) * count / n_rows, 2), _LEAST_C)
            steps[-1].set_params(C=C)
            lines[-1] += f" C={C} offsets the weight of its rows, which would be learnt by heart."
    if target.heavy_tailed and features.gamma is None and not hasattr(steps[-1], "regressor"):
        # Wrapping the model for plain numbers would rename the parameters that programs tune.
        lines.append("y has a long tail or wild values, which may rule the fit: try its logarithm.")
    elif target.heavy_tailed:
        # StandardScaler sets the unit where ties leave RobustScaler no range.
        squash = FunctionTransformer(np.arcsinh, np.sinh, check_inverse=False)
        steps[-1] = TransformedTargetRegressor(
            getattr(steps[-1], "regressor", steps[-1]),
            transformer=make_pipeline(StandardScaler(), RobustScaler(), squash),
        )
        lines.append(
            "y has a long tail or wild values, which would rule the fit. So the model learns its "
            "arcsinh, which is like a logarithm, and predicts typical values rather than means."
        )
    return steps, lines


def _by_shape(n_rows: int, features: Features, regression: bool) -> tuple[list[Any], str]:
    if features.kernel == "haversine":
        rule = (KernelRuleRegressor if regression else KernelRuleClassifier)(metric="haversine")
        return [rule], (
            "The only features are a place on the globe: use a kernel rule with the haversine "
            "metric, which chooses its own bandwidth."
        )
    linear = Ridge() if regression else LogisticRegression(max_iter=1000)
    if cause := _why_linear(n_rows, features):
        return [linear], f"{cause} {'ridge' if regression else 'logistic'} regression."
    name, gamma = _KERNEL_NAMES[features.kernel], features.gamma
    options: dict[str, Any] = {} if features.kernel == "rbf" else {"kernel": features.kernel}
    if regression and gamma is not None and n_rows <= _MOST_SEARCH_ROWS:
        if features.kernel != "tanimoto":
            options["gammas"] = [float(f"{value:.3g}") for value in gamma * _GAMMAS]
        return [KernelRidgeCV(**options)], (
            f"That is few enough rows to tune by leave-one-out: use KernelRidgeCV with a {name} "
            "kernel, which also gives error bars."
        )
    if n_rows <= _MOST_SVM_ROWS:
        options |= {"gamma": gamma} if features.kernel == "chi2" else {}
        if regression:  # SVR's default C and epsilon suit a target of unit spread.
            exact = TransformedTargetRegressor(SVR(**options), transformer=StandardScaler())
        elif _why_linear(n_rows, replace(features, kernel="rbf")):
            # It stands in for logistic regression, whose users expect probabilities.
            exact = SVC(probability=True, random_state=0, **options)
        else:
            exact = SVC(**options)
        return [exact], (
            "That is enough rows to learn a curve, and few enough to solve exactly: use a "
            f"{name} SVM, and tune C{' and gamma' * (features.kernel != 'tanimoto')} next"
            + (", with SVRCV. For error bars, try KernelRidgeCV." if regression else ".")
        )
    if features.kernel == "chi2" and gamma:
        options["sigma"] = round((2 * gamma) ** -0.5, 4)
    why = (
        f"Above {_MOST_SVM_ROWS:,} rows an exact SVM is slow, since its time grows with their "
        f"square: use {name} similarities to landmarks as features, then "
    )
    if not regression:
        return [KernelLogisticRegression(random_state=0, **options)], f"{why}logistic regression."
    if gamma is not None:
        return [LandmarkRidge(random_state=0, **options)], f"{why}ridge, as LandmarkRidge does."
    return [LandmarkFeatures(random_state=0), linear], (
        f"{why}ridge regression. If the features do not fit in memory, use LandmarkRidge."
    )


def _why_linear(n_rows: int, features: Features) -> str | None:
    # Fingerprints and histograms are wide by nature, and their kernels are made for that.
    if features.kernel == "rbf" and features.n_features >= _FEATURES_PER_ROW * n_rows:
        return (
            f"With at least {_FEATURES_PER_ROW} features for each row, a linear model is flexible "
            "enough and a kernel would only overfit: use"
        )
    if features.kernel == "rbf" and features.n_features > MOST_FEATURES:
        return (
            f"With over {MOST_FEATURES:,} features, a kernel costs much and seldom gains: use a "
            "linear model,"
        )
    if n_rows < FEWEST_ROWS:
        return "So few rows cannot show a curve: use a linear model,"
    if features.has_text and n_rows > _MOST_SVM_ROWS:
        return "An exact SVM is slow on so many rows, and landmarks miss most words: use"
    return None
