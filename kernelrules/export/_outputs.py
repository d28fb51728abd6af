"""What a model's graph gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Output(NamedTuple):
    """A method's result for a block of queries. With ``labels``, it is a place among those."""

    method: str
    values: Any
    #: Its shape for one query.
    shape: tuple[int, ...] = ()
    labels: NDArray[Any] | None = None


def columns(method: str, values: Any, width: int, flat: bool) -> Output:
    """From (query, ``width``) values, whose second axis the method drops if it is ``flat``."""
    return Output(method, values, () if flat else (width,))


def softmax(scores: Any, n_classes: int) -> Output:
    """Two classes have one score, that of the second."""
    logits: Any = np.concatenate([0 * scores, scores], axis=1) if n_classes == 2 else scores
    odds = np.exp(logits - logits.max(1, True))
    return Output("predict_proba", odds / odds.sum(1, True), (n_classes,))


def checked(sums: Any) -> Any:
    """Sums of kernel values, unless any is NaN: that would still win or lose a comparison."""
    return sums.unless(sums != sums, "The kernel overflows at X, or gives NaN")
