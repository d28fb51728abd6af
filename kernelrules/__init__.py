"""Learning with kernels: kernel rules, support vector machines and landmark models."""

__version__ = "0.1.0"

__all__: list[str] = []
