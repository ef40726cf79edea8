"""Two-sample tests that hold their level on skewed numbers and on rare levels."""

import numpy as np

from gda_service.core.types import Floats


def worth_of_a_row(in_training: Floats | float, in_batch: Floats) -> Floats:
    """Beside an independent one, if each row follows on from the last with those correlations.

    The lower counts: a step or a ramp raises the batch's, and grouped rows the training rows'.
    """
    correlation = np.clip(in_batch, 0, in_training)
    return np.asarray((1 - correlation) / (1 + correlation))


def p_of_excess(excess: Floats, variance: Floats, n_new: Floats, n_old: Floats) -> Floats:
    """One-sided: that a batch's mean is so far above the training mean. `variance` is a row's."""
    from scipy.special import stdtr  # Too slow an import for start-up.

    with np.errstate(all="ignore"):
        ratios = excess / np.sqrt(variance * (1 / n_new + 1 / n_old))
    freedom = np.maximum(np.minimum(n_new, n_old) - 1, 1)
    return np.asarray(stdtr(freedom, -np.where(np.isnan(ratios), 0, ratios)))


def p_of_more(new: Floats, old: Floats, n_new: Floats | float, n_old: Floats | float) -> Floats:
    """One-sided: that so many of the rows with some outcome are in the batch.

    For a rare outcome that count is binomial. For a common one it varies less, by the share of rows
    that lack the outcome, which scaling the counts allows for.
    """
    from scipy.special import betainc

    share, chance = (new + old) / (n_new + n_old), n_new / (n_new + n_old)
    # More of a common outcome in the batch is more of its absence in the training rows.
    is_common = share > 0.5
    inside = np.where(is_common, n_old - old, new) / np.maximum(share, 1 - share)
    outside = np.where(is_common, n_new - new, old) / np.maximum(share, 1 - share)
    chances = np.where(is_common, 1 - chance, chance)
    tails = betainc(np.maximum(inside, 1e-300), np.maximum(outside, 0) + 1, chances)
    return np.asarray(tails)


def p_of_shares(new: Floats, old: Floats, n_new: Floats | float, n_old: Floats | float) -> Floats:
    """Two-sided, from the shares of rows that have each outcome."""
    new, old = new * n_new, old * n_old
    return np.asarray(
        2 * np.minimum(p_of_more(new, old, n_new, n_old), p_of_more(old, new, n_old, n_new))
    )
