"""What the plots share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from linfast._extras import import_extra

Axes = Any


def axes_or_new(ax: Axes | None, **options: Any) -> Axes:
    pyplot = import_extra("matplotlib.pyplot", "linfast.plot") if ax is None else None
    return ax if pyplot is None else pyplot.figure(layout="constrained").add_subplot(**options)


def literal(text: Any) -> str:
    """Users' text as matplotlib shows it verbatim: no mathematics, and no label hidden for its underscore."""
    escaped = str(text).replace("$", r"\$")
    return "\u200b" + escaped if escaped.startswith("_") else escaped


def labelled(models: Any) -> dict[Any, Any]:
    """One model, a list or a dict, by label. A list's labels are the parameters in which its models differ."""
    if isinstance(models, Mapping):
        return dict(models)
    models = list(models) if isinstance(models, list | tuple) else [models]
    settings = [{name: str(value) for name, value in getattr(model, "get_params", dict)().items()} for model in models]
    varying = [name for name in settings[0] if all(settings) and len({s.get(name) for s in settings}) > 1]
    labels = [", ".join(f"{name}={s.get(name)}" for name in varying) for s in settings]
    if len(set(labels)) < len(labels) or not varying:
        labels = [type(model).__name__ + f" {i + 1}" * (len(models) > 1) for i, model in enumerate(models)]
    return dict(zip(labels, models, strict=True))


def lay_out(ax: Axes, values: Any) -> Any:
    """The x positions for a parameter's values, on a logarithmic or a labelled axis where they call for one."""
    positions = np.asarray(values, dtype=object)
    if not all(
        isinstance(v, int | float | np.number) and not isinstance(v, bool) and np.isfinite(v) for v in positions
    ):
        ax.set_xticks(range(len(values)), [literal(value) for value in values])
        return np.arange(len(values))
    positions = positions.astype(float)
    least = positions[positions > 0].min(initial=np.inf)
    if positions.min() > 0 and positions.max() >= 100 * least:
        ax.set_xscale("log")
    elif positions.max() >= 100 * least:
        ax.set_xscale("symlog", linthresh=least)
    elif (positions % 1 == 0).all():
        ax.xaxis.get_major_locator().set_params(integer=True)
    return positions
