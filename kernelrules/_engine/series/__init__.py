"""Sums of Gaussians in a few features, in a time that is linear in the rows and the queries."""
