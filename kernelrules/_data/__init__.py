"""From what users pass to clean arrays, and from a model to its pickle."""
