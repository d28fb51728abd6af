"""Draw every ratio in the benchmark's tables."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from .harness import Table

_FASTER, _SLOWER = "tab:blue", "tab:red"


def draw(tables: list[Table], caption: str, path: Path) -> None:
    """One panel for each column of ratios, on one logarithmic scale."""
    panels = [panel for table in tables for panel in table.ratios()]
    if not panels:
        raise SystemExit("--chart: none of these suites has a ratio to draw.")
    heights = [len(ratios) + 0.6 for _, ratios in panels]
    figure = Figure((8.5, 1 + 0.21 * sum(heights) + 0.35 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    for ax, (title, ratios) in zip(axes, panels, strict=True):
        colours = [_FASTER if ratio >= 1 else _SLOWER for ratio in ratios.values()]
        bars = ax.barh(list(ratios), [r - 1 for r in ratios.values()], left=1, color=colours)
        labels = [f"{r:,.0f}×" if r >= 10 else f"{r:.1f}×" for r in ratios.values()]
        ax.bar_label(bars, labels, padding=3, fontsize="small")
        ax.axvline(1, color="black", lw=1)
        ax.set(xscale="log", ylim=(len(ratios) - 0.4, -0.6))
        ax.set_title(title, loc="left", fontsize="medium")
        ax.tick_params(labelsize="small")
    every = [ratio for _, ratios in panels for ratio in ratios.values()]
    axes[-1].set(xlim=(min(1, *every) / 1.6, 2 * max(1, *every)))
    axes[-1].set_xlabel("the peer's time over ours: left of the line, the peer wins")
    axes[-1].xaxis.set_major_formatter(FormatStrFormatter("%g×"))
    axes[-1].xaxis.set_minor_formatter(NullFormatter())
    figure.supxlabel(caption, fontsize="x-small")
    figure.savefig(path, dpi=90)
