"""What every estimator shares, besides its stored format."""

from typing import Any

from sklearn.utils import Tags

from .saving import SavedModel


class Estimator(SavedModel):
    """An estimator with a ``kernel``, which takes sparse rows."""

    verbose: bool | int

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()`` unchanged, as scikit-learn asks."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)

    def set_params(self, **params: Any) -> Any:
        """Set the estimator's parameters, and with ``kernel__x`` those of a kernel object."""
        kernel = params.get("kernel", getattr(self, "kernel", None))
        for key in params:
            if key.startswith("kernel__") and isinstance(kernel, str):
                raise ValueError(
                    f"Cannot set {key}: the kernel is the name {kernel!r}, and only a kernel "
                    f"object has parameters. Pass kernel=get_kernel({kernel!r})."
                )
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _label(self, work: str = "") -> str | None:
        """That of a progress bar, or None for no bar."""
        name = type(self).__name__
        return (f"{name}: {work}" if work else name) if self.verbose else None
