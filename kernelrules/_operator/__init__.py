"""From a kernel's `Program` to tiles: the choice of source, precision and pruning."""
