"""Linear models over explicit features, from sums over the rows."""
