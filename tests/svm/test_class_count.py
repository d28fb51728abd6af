import numpy as np
import pytest

from kernelrules import SVC, SVCCV, KernelLogisticRegression, LandmarkSVC, NuSVC


@pytest.mark.parametrize("cls", [SVC, NuSVC, SVCCV, LandmarkSVC, KernelLogisticRegression])
def test_an_id_column_is_refused_before_the_kernel_is_used(rng, cls):
    with pytest.raises(ValueError, match="50,000 classes, and the limit is 10,000"):
        cls(kernel="epanechnikov").fit(rng.normal(size=(50_000, 2)), np.arange(50_000))


@pytest.mark.parametrize("cls", [SVC, LandmarkSVC])
def test_classes_without_weight_do_not_count(rng, cls):
    y = np.arange(12_000)
    assert len(cls().fit(rng.normal(size=(len(y), 2)), y, y < 3).classes_) == 3
