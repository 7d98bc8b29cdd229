"""The loop over epochs: when to stop, and which epoch to keep."""

import math
from typing import NamedTuple

from tqdm.auto import tqdm

from linfast._descent.auto import AutoEpochs
from linfast._descent.textbook import TextbookEpochs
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
    unpenalised = epochs.stepper.problem._replace(alpha=0.0)
    losses: list[float] = []
    validation_losses: list[float] = []
    least, n_stalled, converged = math.inf, 0, False
    progress = tqdm(total=max_iter, unit="epoch") if verbose else None
    try:
        while len(losses) < max_iter and not converged:
            coef, watched = epochs.run()
            coef = epochs.rows.unshifted(coef)
            losses.append(watched)
            if validation is not None:
                held_out = validation.rows
                watched = unpenalised.evaluate(held_out, validation.weight, held_out.shifted(coef), True).value
                validation_losses.append(watched)
            if validation is None or watched < least or len(losses) == 1:
                kept, kept_value = coef, losses[-1]
            if progress is not None:
                progress.set_postfix(objective=f"{losses[-1]:.6g}", refresh=False)
                progress.update()
            if tol is not None:
                knows_gap = epochs.gap is not None and validation is None
                # While a gap is known to remain, only a longer and flatter stall ends the search.
                n_stalled = 0 if watched < least * (1 - (tol / 30 if knows_gap else tol)) else n_stalled + 1
                if n_stalled >= patience * (2 if knows_gap else 1):
                    n_stalled, converged = 0, not epochs.slow_down()
                converged = converged or (epochs.gap is not None and epochs.gap <= tol)
            least = min(least, watched)
    finally:
        if progress is not None:
            progress.close()
    epochs.check(kept_value, converged)
    return Trained(kept, losses, validation_losses, converged)
