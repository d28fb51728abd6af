"""The five support vector machines, and the grid searches for two of them."""

from ._classifier_search import SVCCV
from ._classifiers import SVC, NuSVC
from ._one_class import OneClassSVM
from ._regressor_search import SVRCV
from ._regressors import SVR, NuSVR

__all__ = ["SVC", "SVCCV", "SVR", "SVRCV", "NuSVC", "NuSVR", "OneClassSVM"]
