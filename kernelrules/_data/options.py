"""The strings that the public parameters take, as types, so that an editor completes them."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float] | None
KernelCheck: TypeAlias = Literal["auto", "raise", "warn", "off"]

DecisionShape: TypeAlias = Literal["ovr", "ovo"]
Gamma: TypeAlias = Literal["scale", "auto"] | float
#: "deprecated" is scikit-learn's default, and means False.
Probability: TypeAlias = Literal["deprecated"] | bool

Landmarks: TypeAlias = Literal["all"] | int | Any  # or points: dense, sparse, or objects
Penalty: TypeAlias = Literal["kernel", "identity"]
Selection: TypeAlias = Literal["random", "kmeans"]
Sigma: TypeAlias = Literal["scale"] | float

EmptyWindow: TypeAlias = Literal["nearest", "first", "prior", "raise"]
MetricName: TypeAlias = Literal[
    "euclidean", "manhattan", "chebyshev", "cosine", "jaccard", "haversine"
]
