"""What the models that penalise landmarks' coefficients check of the landmarks and the kernel."""

import warnings
from operator import attrgetter
from typing import Any, ClassVar

from sklearn.exceptions import ConvergenceWarning

from .._data.memory_guard import check_fits_in_memory
from .._data.validation import callers_level
from .._parallel.shards import LocalShards, Shards
from ..checks._gate import check_before_use
from ..kernels._program import describe
from ._base import LandmarkEstimator
from ._basis import Basis, wanted_rank

#: A fit holds about this many landmarks x landmarks matrices.
SQUARE_MATRICES = 8


class PenalisedLandmarks(LandmarkEstimator):
    """A model with the kernel penalty or the identity."""

    penalty: str
    #: The model to suggest in the place of too many landmarks.
    _exact: ClassVar[str]

    def _check_count(self, n_landmarks: int) -> None:
        check_fits_in_memory(
            f"A fit with {n_landmarks:,} landmarks",
            8 * SQUARE_MATRICES * n_landmarks**2,
            f"Use a few thousand landmarks, or {self._exact}, which needs no square matrix.",
        )

    def _place_checked_landmarks(self, shards: Shards) -> None:
        """Check the kernel as early as possible. Remote rows are represented by the landmarks."""
        local = isinstance(shards, LocalShards)
        if local or describe(self.kernel_).is_window:
            held = shards.collect(attrgetter("X", "positions"))[0] if local else (None, None)
            self._check_kernel(*held)
            self._place_landmarks(shards)
        else:
            self._place_landmarks(shards)
            self._check_kernel(self.landmarks_, None)

    def _check_kernel(self, rows: Any, positions: Any) -> None:
        if self.penalty == "kernel":
            check_before_use(
                self.kernel_,
                "mercer",
                dim=getattr(self, "n_features_in_", None),
                policy=self.kernel_check,
                use=f"{type(self).__name__} with penalty='kernel' (unlike penalty='identity')",
                X=rows,
                positions=positions,
            )

    def _warn_of_lost_directions(self, basis: Basis, total_weight: float) -> None:
        rank = len(basis.places)
        if rank < (wanted := wanted_rank(basis, self.landmarks_, total_weight)):
            warnings.warn(
                f"The values of {self.kernel_!r} resolve only {rank} of the landmarks' {wanted} "
                "directions, so the model ignores the rest. Centre and scale the features, for "
                "example with StandardScaler.",
                ConvergenceWarning,
                stacklevel=callers_level(),
            )
