"""What the suites share: servers, load, data and the report."""


class BenchmarkError(Exception):
    """A measurement could not be made, or would not be valid."""
