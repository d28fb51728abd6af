"""Optimisers. They see numbers and sums over rows, and know no estimator or class name."""
