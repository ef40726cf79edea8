"""Types shared by all the mathematics.

Shapes use N rows, D features and K classes. Covariances are stacked on a first axis of length G,
which is K when each class has its own and 1 when they share one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]
type Label = str | int | bool


@dataclass(frozen=True)
class Note:
    """Something that was repaired or looks doubtful."""

    code: str
    message: str
