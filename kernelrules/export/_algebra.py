"""Small symmetric matrices, one for each query, as (query, d, d). ONNX has no linear algebra."""

from typing import Any

import numpy as np

from ._graph import Value

#: Jacobi's method converges quadratically, in under ten sweeps at 300 features.
_MOST_SWEEPS = 30
#: It stops where no entry off the diagonal is larger. Those on it are at most 1.
_OFF_DIAGONAL = 1e-20


def times(matrices: Any, vectors: Any) -> Any:
    return (matrices * vectors[:, None]).sum(2)


def diagonal(matrices: Value, d: int) -> Value:
    return matrices.reshape(0, -1).take(np.arange(d) * (d + 1), 1)


def solve_for_ones(matrices: Value, d: int) -> Any:
    """By Gauss-Jordan elimination, which needs no pivoting on definite matrices."""

    def eliminate(k: Value, system: Any) -> tuple[bool, Any]:
        row = system.take(k, 1)
        row = row / row.take(k, 1)[:, None]
        column = system.take(k, 2) - (k == np.arange(d))
        return True, system - column[:, :, None] * row[:, None]

    system: Any = np.concatenate([matrices, 0 * matrices[:, :, :1] + 1], axis=2)
    return matrices.graph.loop(d, True, [system], eliminate)[0].take(d, 2)


def eigh(matrices: Value, d: int) -> tuple[Value, Value]:
    """Eigenvalues, in no order, and eigenvectors as columns, by Jacobi's rotations."""
    own = np.arange(d)

    def rotate(turn: Any, A: Any, axes: Any) -> tuple[bool, Any, Any]:
        # Each index has the partner with which it adds up to the turn, modulo d.
        partners = turn.look_up((own[:, None] - own) % d)
        entries = np.minimum(partners, own) * d + np.maximum(partners, own)
        shared, values = 2 * A.reshape(0, -1).take(entries, 1), diagonal(A, d)
        gaps = values.take(partners, 1) - values
        signs = np.where(gaps == 0, np.sign(partners - own), np.sign(gaps))
        sizes = abs(gaps) + np.sqrt(gaps * gaps + shared * shared)
        tangents = np.where(abs(shared) > _OFF_DIAGONAL, signs * shared / sizes, 0)
        cosines = 1 / np.sqrt(1 + tangents * tangents)
        sines = tangents * cosines
        A, axes = (M * cosines[:, None] - M.take(partners, 2) * sines[:, None] for M in (A, axes))
        A = A * cosines[:, :, None] - A.take(partners, 1) * sines[:, :, None]
        # What a rotation leaves of its own entry is rounding.
        return True, np.where((partners[:, None] == own) & (partners != own), 0, A), axes

    def sweep(_: Value, A: Any, axes: Any) -> tuple[Any, Any, Any]:
        A, axes = A.graph.loop(d, True, [A, axes], rotate)
        return (abs(A) * np.tri(d, k=-1).T > _OFF_DIAGONAL).any(), A, axes

    A, axes = matrices.graph.loop(_MOST_SWEEPS, d > 1, [matrices, 0 * matrices + np.eye(d)], sweep)
    return diagonal(A, d), axes


def projector(columns: Value, d: int) -> Value:
    """Onto the span of columns that are independent, or else zero, by Gram-Schmidt."""

    def add(k: Value, P: Any) -> tuple[bool, Any]:
        column = columns.take(k, 2)
        for _ in range(2):  # The second time takes off the rounding of the first.
            column = column - times(P, column)
            length = np.sqrt((column * column).sum(1, True))
            column = column / np.where(length > 0, length, 1)
        return True, P + column[:, :, None] * column[:, None]

    return columns.graph.loop(d, True, [0 * columns], add)[0]
