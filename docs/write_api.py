"""Write docs/api.md from the docstrings."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import linfast

PAGE = Path(__file__).parent / "api.md"


def signature(item: Any) -> str:
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(item).parameters.values() if p.name != "self"
    ]
    return re.sub(r"\((0\.1, [^)]*)\)", "(0.1, ..., 1.0)", str(inspect.Signature(parameters)))


def markdown(docstring: str) -> str:
    """NumPy-style sections become lists."""
    text, *sections = re.split(r"\n\n(\w+)\n-+\n", docstring)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries, _, rest = body.partition("\n\n")
        text += f"\n\n{title}:\n"
        for entry in re.split(r"\n(?=\S)", entries):
            (head, *lines), text = entry.splitlines(), text + "\n- "
            name, _, kind = head.partition(" : ")
            text += f"`{name}`" + f" ({kind})" * bool(kind) + ": " * bool(lines) + " ".join(map(str.strip, lines))
        text += f"\n\n{rest}" * bool(rest)
    return text


def describe(name: str, item: Any, seen: dict[Any, str]) -> Iterator[str]:
    has_arguments = not (isinstance(item, type) and (issubclass(item, Exception) or item is linfast.Summary))
    yield f"### `{name}`"
    if has_arguments:
        yield f"`{name}{signature(item)}`"
    yield markdown(inspect.getdoc(item) or "")
    for method_name in dir(item) if isinstance(item, type) else ():
        method = getattr(item, method_name)
        is_ours = inspect.isfunction(method) and method.__module__.startswith("linfast") and method.__doc__
        if is_ours and not method_name.startswith("_"):
            first = seen.setdefault(inspect.unwrap(method), name)
            text = markdown(inspect.getdoc(method) or "") if first == name else f"As in `{first}`."
            yield f"**`{method_name}{signature(method)}`** {text}"


def page() -> str:
    parts, seen = ["# API reference", "`make docs` writes this page from the docstrings."], {}
    for module in (linfast, linfast.plot, linfast.reference):
        parts += [f"## `{module.__name__}`", inspect.getdoc(module) or ""]
        for name in module.__all__:
            if not inspect.ismodule(item := getattr(module, name)):
                parts += describe(name, item, seen)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
