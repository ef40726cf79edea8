"""Types shared by all the mathematics.

Shapes use N rows, D features and K classes. Covariances are stacked on a first axis of length G,
which is K when each class has its own and 1 when they share one.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
Label: TypeAlias = str | int | bool


@dataclass(frozen=True)
class Note:
    """Something that was repaired or looks doubtful."""

    code: str
    message: str
