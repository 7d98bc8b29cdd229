"""Standard errors, tests and intervals for unpenalised fits."""

from linfast._inference.mixin import Inference
from linfast._inference.summary import Summary

__all__ = ["Inference", "Summary"]
