"""A profile as a formula: trace it, enclose it, and tabulate it. Nothing here knows of kernels."""
