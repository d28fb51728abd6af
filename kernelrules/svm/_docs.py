"""The parts of the docstrings that the support vector machines share."""

from string import Template
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PARTS = {
    "kernel": """kernel : str, Kernel or callable, default="rbf"
        A name from `list_kernels`, a kernel object, "precomputed", or a function of two sets of
        rows that returns the matrix of their values. It is called on blocks.
    degree : int, default=3
        Of the kernel named "poly".
    coef0 : float, default=0.0
        Of the kernels named "poly" and "sigmoid".""",
    "gamma": """gamma : {"scale", "auto"} or float, default="scale"
        1 / h² for a kernel of distances with width h, and the factor in "poly" and "sigmoid".
        "scale" is 1 / (n_features * X.var()), and "auto" is 1 / n_features.""",
    "grid": """gammas : array-like or int, default=None
        The values of gamma to try, or how many to space from 2⁻⁸ to 2⁴ times ``gamma="scale"``.
        None means 7. A value may be "scale" or "auto", as found on all rows. A kernel that has no
        gamma ignores it, with a warning if the kernel is an object.
    kernel_grid : dict, default=None
        Lists of values to try for a kernel object's own parameters, as in ``{"power": [2, 3]}``.
        Each combination is checked as ``kernel_check`` says, before any is fitted.""",
    "solver": """tol : float, default=1e-3
        The largest violation of the optimality conditions, relative to the problem's scale where
        that is under 1, and otherwise absolute, as in LIBSVM. It holds in float64.
    shrinking : bool, default=True
        Set aside the rows that have settled. It changes the time, and not the model.
    cache_size : float, default=200
        The most memory that kernel values may take, in megabytes, over all threads.
    max_iter : int, default=-1
        The most steps for each problem. With -1 a fit ends when it converges or stalls.
    verbose : bool, default=False
        Show a progress bar on long work.
    n_jobs : int, default=None
        Threads to use. None and -1 mean all cores. The model does not depend on it.
    kernel_check : {"auto", "raise", "warn", "off"}, default="auto"
        What to do about a kernel that is not Mercer.""",
    "classifier": """decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With more than two classes, a decision value for each class or for each pair of them.
    break_ties : bool, default=False
        Break a tie in the votes by the decision values, and not in favour of the first class.
    probability : bool, default=False
        Also fit `predict_proba`, by cross-validation. It never changes `predict`.
    random_state : int, RandomState or None, default=None
        Shuffles the folds of ``probability=True``.""",
    "classifier_attributes": """classes_ : ndarray of shape (n_classes,)
        The classes that have rows of positive weight.
    class_weight_ : ndarray of shape (n_classes,)
    n_iter_ : ndarray of shape (n_problems,)
        The solver's steps. There is one problem for each pair of classes.""",
    "attributes": """support_ : ndarray of shape (n_SV,)
        The support vectors' places in X.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Or a 1-d array of objects. Empty with a precomputed kernel.
    n_support_ : ndarray
        The number of support vectors, for each class if there are classes.
    dual_coef_ : ndarray or sparse matrix
        The support vectors' coefficients, in scikit-learn's layout.
    intercept_ : ndarray of shape (n_problems,)
    coef_ : ndarray or sparse matrix of shape (n_problems, n_features)
        With the linear kernel only.
    kernel_ : Kernel or "precomputed"
    fit_status_ : int
        0 if every problem reached ``tol``, and otherwise 1.
    duality_gap_ : float
        The primal objective less the dual, over the primal: the largest among the problems.
    cache_info_ : Bunch
        The cache's ``hits`` and ``misses``, in pieces of a row, its ``peak_bytes``, and the
        number of kernel ``evaluations``.
    shape_fit_ : tuple
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)""",
}


def with_shared_docs(cls: _Class) -> _Class:
    """Fill in a class docstring's ``$kernel``, ``$solver`` and so on."""
    if cls.__doc__ is not None:
        # Python 3.13 and later remove a docstring's indentation.
        indent = "\n    " if "\n    Parameters" in cls.__doc__ else "\n"
        parts = {name: text.replace("\n    ", indent) for name, text in _PARTS.items()}
        cls.__doc__ = Template(cls.__doc__).substitute(parts)
    return cls
