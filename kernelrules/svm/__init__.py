"""The five support vector machines, and the grid search over C and gamma."""

from ._classifiers import SVC, NuSVC
from ._one_class import OneClassSVM
from ._regressors import SVR, NuSVR
from ._search import SVCCV

__all__ = ["SVC", "SVCCV", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
