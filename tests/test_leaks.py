"""A thousand fits in a loop do not grow memory."""

import gc
import os
import sys

import numpy as np
import psutil
import pytest
from scipy import sparse

import kernelrules as kr

FITS = 1000


class Bell(kr.RadialKernel):
    def profile(self, r):
        return np.exp(-r * r)


#: Each model, and how its rows are stored.
MODELS = {
    "rule": (kr.KernelRuleClassifier(kernel="epanechnikov", bandwidth=2), np.asarray),
    "rule with a plugin": (kr.KernelRuleRegressor(kernel=Bell(), bandwidth=1), sparse.csr_array),
    "bandwidth search": (kr.KernelRuleClassifier(), np.asarray),
    "SVC": (kr.SVC(), np.asarray),
    "SVR with a plugin": (kr.SVR(kernel=Bell()), sparse.csr_array),
    "landmarks": (kr.KernelLogisticRegression(landmarks=5, random_state=0), np.asarray),
}


def usage():
    gc.collect()
    return np.array([sys.getallocatedblocks(), psutil.Process().memory_info().rss])


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to freed memory")
@pytest.mark.parametrize("name", MODELS)
def test_a_thousand_fits(name, rng):
    model, form = MODELS[name]
    X = rng.normal(size=(100, 3))
    X, y, readings = form(X), X[:, 0] > 0, []
    for _ in range(5):
        for _ in range(FITS // 5):
            model.fit(X, y).predict(X)
        readings.append(usage())
    # A leak grows in every stretch. Caches fill in the first, and the heap may grow in any one.
    objects, resident = np.median(np.diff(readings, axis=0), axis=0) / (FITS // 5)
    assert objects < 0.5
    assert resident < 500
