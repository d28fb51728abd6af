"""Ridge regression: in the dual on a Gram matrix, and on features from their moments."""
