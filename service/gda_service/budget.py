"""What one job may use, and has used. Long computations report to it as they go."""

from gda_service.settings import MIB, Limits

# About the length of a double in JSON.
BYTES_PER_CELL = 20
# Work that is not arithmetic counts as the operations that could be done in its time.
OPERATIONS_PER_CELL_READ = 200
FEWER_ROWS = "Send fewer rows at once."
FEWER_GAPS = "Send fewer rows with gaps at once."
_GIB = 1024 * MIB


class Budget:
    """This one only enforces the limits. A server's also admits memory, and stops the job."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.input_bytes = 0  # a larger input is allowed more arithmetic
        self.operations = 0.0

    def checkpoint(self) -> None:
        """Raises if the result is no longer wanted."""

    def reserve(self, n_bytes: float) -> None:
        """Announce that the next step needs this much working memory. It is a checkpoint too."""

    def spend(self, operations: float, remedy: str, *, later: float = 0) -> None:
        """Count the next step's arithmetic, or refuse it. `later` is what is known to follow."""
        self.checkpoint()
        self.operations += operations
        total, what = self.operations + later, "floating-point operations"
        if self.input_bytes > _GIB:
            total, what = total * _GIB / self.input_bytes, f"{what} for each GiB"
        self.limits.check("max_operations", total, what, remedy)

    def reserve_reply(self, n_cells: float, remedy: str) -> None:
        """For a result of this many values, held both as doubles and as text."""
        self.limits.check("max_reply_cells", n_cells, "cells in the reply", remedy)
        self.reserve(n_cells * (8 + BYTES_PER_CELL))
