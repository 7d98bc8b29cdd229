"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, needed_by: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{needed_by} needs {package}. Install it with: pip install {package}") from error
