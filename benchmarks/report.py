"""Write race results into docs/benchmarks.md, with a chart of the headline ones: python -m benchmarks.report FILE"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
LIBRARIES = {"sklearn": "scikit-learn", "sklearnex": "intelex", "snapml": "Snap ML", "numpy": "NumPy", "scipy": "SciPy"}


def replace_section(name: str, lines: list[str]) -> None:
    """Between the page's <!-- name --> and <!-- end --> marks."""
    text = "\n".join([f"<!-- {name} -->", *lines, "<!-- end -->"])
    PAGE.write_text(re.sub(rf"<!-- {name} -->.*?<!-- end -->", lambda _: text, PAGE.read_text(), flags=re.DOTALL))


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    return ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]


def duration(seconds: float) -> str:
    unit, size = next((u for u in [("s", 1), ("ms", 1e-3)] if seconds >= u[1]), ("µs", 1e-6))
    return f"{seconds / size:.{3 if seconds < 999 * size else 4}g} {unit}"


class Result(NamedTuple):
    name: str
    ours: dict
    peer: dict  # the fastest that counts or, if none does, the closest

    @property
    def ratio(self) -> float:
        return self.peer["seconds"] / self.ours["seconds"]

    def cells(self) -> list[str]:
        ours, peer = self.ours, self.peer
        who = f"{LIBRARIES.get(peer['library'], peer['library'])} {peer['setting']}".strip()
        ratio = f"{self.ratio:.1f}x" if peer["counts"] else f"no peer converged; gap {peer['gap']:.0e}"
        ratio = f"**{ratio}, a miss**" if self.ratio < ours["target"] and peer["counts"] else ratio
        memory = f"{ours['extra_bytes'] / 1e6:.0f} / {peer['extra_bytes'] / 1e6:.0f}"
        return [
            self.name,
            duration(ours["seconds"]),
            who,
            duration(peer["seconds"]),
            ratio,
            f"{ours['target']:g}x",
            memory,
        ]


def read_results(path: str, test: str) -> list[Result]:
    entries = defaultdict(list)
    for run in json.loads(Path(path).read_text())["benchmarks"]:
        if run["name"].startswith(test):
            entries[run["group"]].append(
                run["extra_info"] | {"seconds": run["stats"]["min"] / run["extra_info"]["calls"]}
            )
    return [
        Result(
            name,
            ours,
            min(peers, key=lambda peer: (not peer["counts"], peer["seconds"] if peer["counts"] else peer["gap"])),
        )
        for name, (ours, *peers) in entries.items()
        if peers
    ]


def draw(results: list[Result]) -> None:
    import matplotlib.pyplot as plt

    results = [result for result in results if result.peer["counts"]]
    _, ax = plt.subplots(figsize=(8, 0.23 * len(results) + 0.8), layout="constrained")
    colours = ["tab:blue" if result.ratio >= result.ours["target"] else "tab:red" for result in results]
    bars = ax.barh([result.name for result in results], [result.ratio - 1 for result in results], left=1, color=colours)
    ax.bar_label(bars, [f"{result.ratio:.1f}x" for result in results], padding=3, fontsize="small")
    ax.set(xscale="log", xlim=(1, 1000), ylim=(len(results) - 0.4, -0.6))
    ax.set_xticks([1, 2, 5, 10, 30, 100, 300], ["1x", "2x", "5x", "10x", "30x", "100x", "300x"])
    ax.set_xlabel("speed over the fastest peer (red: under its target)")
    ax.tick_params(axis="y", labelsize="small")
    plt.savefig(PAGE.parent / "pictures" / "benchmarks.png", dpi=100)


def main(path: str) -> None:
    header = ["Workload", "linfast", "Fastest peer", "Its time", "Ratio", "Target", "Extra MB, ours / theirs"]
    if headline := read_results(path, "test_headline"):
        replace_section("headline", table(header, [result.cells() for result in headline]))
        draw(headline)
    if sweep := read_results(path, "test_sweep"):
        replace_section("sweep", table(header, [result.cells() for result in sorted(sweep, key=lambda r: r.ratio)]))


if __name__ == "__main__":
    main(sys.argv[1])
