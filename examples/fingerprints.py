"""Fingerprints: Tanimoto on the bits, times a Gaussian on a measured column beside them."""

import numpy as np
from sklearn.model_selection import cross_val_score

from kernelrules import SVC
from kernelrules.kernels import Gaussian, Tanimoto

# Each made-up compound has most of the bits of one of 12 scaffolds, and a few of its own.
rng = np.random.default_rng(0)
scaffolds, family = rng.random((12, 1024)) < 0.04, rng.integers(12, size=600)
bits = (scaffolds[family] & (rng.random((600, 1024)) < 0.7)) | (rng.random((600, 1024)) < 0.01)
dose = rng.uniform(0, 100, 600)
active = (family < 6) & (dose > 30)

on_bits = cross_val_score(SVC(kernel="tanimoto"), bits, active).mean()
print(f"Tanimoto on the bits alone: {on_bits:.3f}")

kernel = Tanimoto().on(range(1024)) * Gaussian().on([1024])
with_dose = cross_val_score(SVC(kernel=kernel, C=10), np.column_stack([bits, dose]), active).mean()
print(f"Times a Gaussian on the dose: {with_dose:.3f}")
