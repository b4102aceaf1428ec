"""Turns a report's figures into a table and a chart. A ratio is the fastest peer's time over ours."""

import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from bench.measure import Cost


class Entry(NamedTuple):
    model: str
    case: str
    job: str
    costs: dict[str, Cost]  # to each library
    errors: dict[str, float]  # held-out, of a fit
    refusals: dict[str, str]  # why a peer gave no figure

    @property
    def peers(self) -> list[str]:
        """Fastest first."""
        return sorted(self.costs.keys() - {"gputrees"}, key=self.costs.__getitem__)

    def ratio(self, peer: str) -> float:
        return self.costs[peer].seconds / self.costs["gputrees"].seconds


def _mebibytes(size: float) -> str:
    return "" if math.isnan(size) else f"{max(size, 0) / 2**20:.0f}"


def _row(entry: Entry) -> list[str]:
    ours, (fastest, *others) = entry.costs["gputrees"], entry.peers
    error = f"{entry.errors['gputrees'] / entry.errors[fastest] - 1:+.1%}" if entry.errors else ""
    failed = [f"{name.partition('-')[0]} failed" for name in entry.refusals]
    return [
        *(entry.model, entry.case, entry.job, f"{ours.seconds:.3g}", f"**{entry.ratio(fastest):.2f}**", fastest),
        ", ".join([*(f"{peer} {entry.ratio(peer):.1f}" for peer in others), *failed]),
        *(error, _mebibytes(ours.peak_bytes), _mebibytes(min(entry.costs[peer].peak_bytes for peer in entry.peers))),
    ]


def tabulate(entries: list[Entry]) -> str:
    """Worst first."""
    head = (
        "model",
        "case",
        "job",
        "s",
        "ratio",
        "fastest peer",
        "others",
        "error over its",
        "peak MiB",
        "leanest peer's",
    )
    rule = "---", "---", "---", "--:", "--:", "---", "---", "--:", "--:", "--:"
    ranked = sorted((entry for entry in entries if entry.peers), key=lambda entry: entry.ratio(entry.peers[0]))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *map(_row, ranked)))


def draw(entries: list[Entry], path: Path) -> None:
    """Give each case a dot, on the line of its model and job."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    lines = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.model):
        if entry.peers and entry.job != "very first fit":  # no peer compiles
            lines[f"{entry.model}: {entry.job}"].append(entry.ratio(entry.peers[0]))
    figure = Figure(figsize=(8, 1 + 0.22 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for place, ratios in enumerate(lines.values()):
        colours = ["#b2182b" if ratio < 1 else "#e08214" if ratio < 2 else "#2166ac" for ratio in ratios]
        axes.scatter(ratios, [place] * len(ratios), 22, colours, alpha=0.75, linewidths=0, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="black", linewidth=1, linestyle=":")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(lines)), list(lines))
    axes.set(ylim=(len(lines) - 0.5, -0.5), xlabel="the fastest peer's time over ours (below 1 is a loss)")
    axes.grid(color="#e5e5e5")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})
