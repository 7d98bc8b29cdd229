"""The loop over epochs: when to stop, and which epoch to keep."""

import math
from typing import NamedTuple

from linfast._descent.auto import AutoEpochs
from linfast._descent.textbook import TextbookEpochs
from linfast._progress import progress_bar
from linfast._rows import Rows
from linfast._typing import Array


class Validation(NamedTuple):
    rows: Rows
    weight: float


class Trained(NamedTuple):
    coef: Array  # for the unshifted columns
    loss_curve: list[float]
    validation_curve: list[float]
    converged: bool


def train(
    epochs: AutoEpochs | TextbookEpochs,
    max_iter: int,
    tol: float | None,
    patience: int,
    validation: Validation | None,
    verbose: bool,
) -> Trained:
    unpenalised = epochs.true_problem._replace(alpha=0.0)
    losses: list[float] = []
    validation_losses: list[float] = []
    least, n_stalled, converged, has_ended = math.inf, 0, False, False
    finished: list[tuple[Array, float]] = []
    for epoch in progress_bar(range(max_iter), "epoch", verbose):
        if not finished:
            # Epochs that will run whatever their losses can share the pass that finds those.
            n_certain = min(max_iter - epoch, max_iter if tol is None else patience - n_stalled)
            finished = epochs.run(1 if verbose else n_certain)
        coef, watched = finished.pop(0)
        coef = epochs.rows.unshifted(coef)
        losses.append(watched)
        if validation is not None:
            held_out = validation.rows
            watched = unpenalised.values(held_out, validation.weight, [held_out.shifted(coef)])[0]
            validation_losses.append(watched)
        if validation is None or watched < least or len(losses) == 1:
            kept, kept_value = coef, losses[-1]
        if tol is not None:
            knows_gap = epochs.gap is not None and validation is None
            # While a gap is known to remain, only a longer and flatter stall ends the search.
            gain = (tol / 30 if knows_gap else tol) * min(least, epochs.scale)
            n_stalled = 0 if least == math.inf or watched < least - gain else n_stalled + 1
            seems_done = epochs.gap is not None and epochs.gap <= tol
            if seems_done and (epochs.gap or 0) + epochs.doubt <= tol:
                converged = has_ended = True
            elif n_stalled >= patience * (4 if knows_gap else 1) or epochs.is_outdone(seems_done or n_stalled > 0):
                n_stalled, has_ended = 0, not epochs.slow_down()
                converged = has_ended and not (knows_gap and (epochs.gap or 0) > max(0.01, tol))
        least = min(least, watched)
        if has_ended:
            break
    epochs.check(kept_value, converged)
    return Trained(kept, losses, validation_losses, converged)
