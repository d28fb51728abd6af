"""The sweep and its three stages: packed rows, profiles and reductions."""
