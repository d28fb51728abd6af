"""Record what a release promises: its interface, and a pickle of each model in its format.

Usage: python -m released.record, in tests/. It only adds: nothing recorded is ever replaced.
"""

import pickle
from pathlib import Path

import numpy as np
from released import interface, models

from kernelrules._data.saving import FORMAT_VERSION

HERE = Path(__file__).parent

listing = HERE / "interface.txt"
known = listing.read_text(encoding="utf-8").splitlines() if listing.exists() else []
lines = dict.fromkeys([*known, *interface.facts()])
listing.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

folder = HERE / f"format-{FORMAT_VERSION}"
folder.mkdir(exist_ok=True)
for name, model, queries in models.fitted():
    if not (path := folder / f"{name}.pickle").exists():
        path.write_bytes(pickle.dumps(model, protocol=4))
        recorded = models.outputs(model, queries) | models.attributes(model)
        np.savez_compressed(path.with_suffix(".npz"), queries=queries, **recorded)
