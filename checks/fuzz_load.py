"""Feed `load` damaged and crafted files. It must give a model or a ValueError, and using the model must not crash."""

import contextlib
import json
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import linfast
from linfast._saving import container, state
from tests.saving.models import answers, fitted_models

ODD_VALUES = [None, True, -1, 0, 1, 2, 10**9, 10**30, 0.5, "", "x", "<f8", "|O", [], [0], [-1, 2], {}, {"float": "nan"}]


def places(node: Any) -> list[tuple[Any, Any]]:
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    return [place for key in keys for place in [(node, key), *places(node[key])]]


def mutated(description: dict, data: bytes, rng: random.Random) -> bytes:
    """Mostly with a valid checksum, or nothing would get past it."""
    description, data = json.loads(json.dumps(description)), bytearray(data)
    for _ in range(rng.randint(1, 3)):
        found = places(description)
        (node, key), (donor, donor_key), kind = rng.choice(found), rng.choice(found), rng.random()
        if kind < 0.7:
            node[key] = json.loads(json.dumps(rng.choice(ODD_VALUES) if kind < 0.4 else donor[donor_key]))
        elif kind < 0.8:
            del node[key]
        else:
            data[rng.randrange(len(data))] = rng.randrange(256)
    content = bytearray(b"".join(container.pack(description, [bytes(data)])))
    if rng.random() < 0.1:
        content[rng.randrange(40)] = rng.randrange(256)
    return bytes(content[: rng.randrange(len(content))] if rng.random() < 0.05 else content)


def main(n_files: int) -> None:
    rng, outcomes = random.Random(0), Counter()
    seeds = [(description, b"".join(data)) for description, data in map(state.describe, fitted_models().values())]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model")
        for _ in range(n_files):
            path.write_bytes(mutated(*rng.choice(seeds), rng))
            try:
                model = linfast.load(path)
            except ValueError:
                outcomes["refused"] += 1
                continue
            outcomes["loaded"] += 1
            with contextlib.suppress(Exception):  # nonsense may raise; it may not take the interpreter down
                answers(model)
    print(dict(outcomes))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)
