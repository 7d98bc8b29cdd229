"""Run every example and save its picture beside the docs."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent

for example in sorted((DOCS.parent / "examples").glob("*.py")):
    runpy.run_path(str(example))
    plt.savefig(DOCS / "pictures" / f"{example.stem}.png", dpi=80)
    plt.close("all")
