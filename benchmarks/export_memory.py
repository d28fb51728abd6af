"""The memory that exported models take in onnxruntime, as a table for docs/export.md.

Usage: python -m benchmarks.export_memory, on Linux. Each model is served by a new process.
"""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime

BATCHES = (1, 100, 10_000)


def peak() -> float:
    """This process's largest resident size so far, in MB."""
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def serve(path: Path, d: int) -> list[float]:
    """How far the peak has risen after loading, and after each batch. Their X is not counted."""
    queries = np.random.default_rng(1).normal(size=(max(BATCHES), d))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    before = peak()
    session = onnxruntime.InferenceSession(path, options)
    peaks = [peak()]
    for size in BATCHES:
        session.run(None, {"X": queries[:size]})
        peaks.append(peak())
    return [after - before for after in peaks]


def cases() -> dict[str, tuple[Any, int, int]]:
    """Models, with the shapes of their training rows."""
    import kernelrules as kr  # Here, so that a serving process does without it.

    return {
        "`SVC`": (kr.SVC(), 5000, 20),
        "`SVC`, many features": (kr.SVC(), 2000, 784),
        "`LandmarkSVC`, 500 landmarks": (kr.LandmarkSVC(landmarks=500, random_state=0), 2000, 20),
        "`KernelRuleClassifier`": (kr.KernelRuleClassifier(bandwidth=1), 20_000, 8),
        "`KernelRuleRegressor(degree=1)`": (kr.KernelRuleRegressor(bandwidth=1, degree=1), 5000, 3),
        "`KernelDensity`": (kr.KernelDensity(), 100_000, 2),
    }


def main() -> None:
    from kernelrules.export import to_onnx

    print("| model | training rows | file | loaded |", *(f"batch of {n:,} |" for n in BATCHES))
    print("|---" * (4 + len(BATCHES)) + "|")
    for name, (model, n, d) in cases().items():
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, d))
        model.fit(X, 1 * (X[:, 0] + rng.normal(size=n) > 0))
        with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
            path = Path(folder) / "model.onnx"
            size = path.write_bytes(to_onnx(model).SerializeToString()) / 1e6
            peaks = pool.submit(serve, path, d).result()
        print(
            f"| {name} | {n:,} × {d} | {size:.1f} |", *(f"{mb:.0f} |" for mb in peaks), flush=True
        )


if __name__ == "__main__":
    main()
