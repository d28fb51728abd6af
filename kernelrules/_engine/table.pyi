from .._typing import Matrix

class Table:
    matrix: Matrix
    n: int
    d: int
    longest: int
    is_sparse: bool
    def __init__(self, X: Matrix) -> None: ...
