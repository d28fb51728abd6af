"""The Gram matrix as the dual solver reads it: a cache, and readers that fill it."""
