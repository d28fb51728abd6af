"""Each example runs, and shows what it says that it shows."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]


def digits(found, printed):
    assert found["accuracy"] > 0.97


def consistency(found, printed):
    sound, *broken = (np.array(curve) - found["BAYES_ERROR"] for curve in found["errors"].values())
    assert sound[-1] < 0.01 < sound[0]
    assert all(curve[-3:].min() > 0.05 for curve in broken)


def dimensionality(found, printed):
    assert found["spans"][0] < 0.1 < 0.5 < found["spans"][-1]
    assert found["one_factor"][-1] < 0.8 < 0.95 < found["per_feature"][-1]


def bias_and_variance(found, printed):
    scores = np.reshape([float(line.split()[-1]) for line in printed], (3, 3))
    assert scores.argmax(axis=1).tolist() == [1, 1, 1]


def scaling(found, printed):
    raw, scaled, rule = (float(line.split()[-1]) for line in printed)
    assert min(scaled, rule) > raw + 0.1


def places(found, printed):
    assert np.ptp(found["either_side"]) < 1e-3
    assert abs(found["either_side"][0] - 1) < 0.1


def fingerprints(found, printed):
    assert 0.75 < found["on_bits"] < 0.9 < 0.95 < found["with_dose"]


WITHOUT_PICTURES = [digits, places, fingerprints]
CLAIMS = {
    claim.__name__: claim
    for claim in [*WITHOUT_PICTURES, consistency, dimensionality, bias_and_variance, scaling]
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path)])
    found = runpy.run_path(str(script), run_name="__main__")
    pyplot.close("all")
    pictures = [path.name for path in tmp_path.glob("*.png")]
    assert pictures or CLAIMS.get(script.stem) in WITHOUT_PICTURES
    docs = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    assert all(f"images/{name}" in docs for name in pictures)
    if script.stem in CLAIMS:
        CLAIMS[script.stem](found, capsys.readouterr().out.splitlines())
