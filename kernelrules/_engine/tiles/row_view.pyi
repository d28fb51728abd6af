from ..._data.typing import Matrix

class RowView:
    matrix: Matrix
    n: int
    d: int
    longest: int
    is_sparse: bool
    def __init__(self, X: Matrix) -> None: ...
