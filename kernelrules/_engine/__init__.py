"""Tiles of kernel values and the reductions over them. See docs/architecture.md."""
