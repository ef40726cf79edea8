"""Figures, their targets, and how they are printed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table


@dataclass(frozen=True)
class Figure:
    """One measurement, with a floor or a ceiling if it has a target."""

    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        # Written as "not met", so that a NaN misses.
        above_floor = self.at_least is None or self.value >= self.at_least
        below_ceiling = self.at_most is None or self.value <= self.at_most
        return not (above_floor and below_ceiling)

    @property
    def target(self) -> str:
        bounds = {">=": self.at_least, "<=": self.at_most}
        return ", ".join(
            f"{sign} {bound:g} {self.unit}" for sign, bound in bounds.items() if bound is not None
        )


def progress(message: str) -> None:
    """Say what is going on, on stderr, so that stdout holds only the results."""
    Console(stderr=True).out(message, highlight=False)


def print_setting(facts: Mapping[str, str]) -> None:
    """Print what the figures depend on, such as hardware and versions."""
    for name, fact in facts.items():
        Console().out(f"{name}: {fact}", highlight=False)


def print_figures(title: str, figures: Sequence[Figure]) -> None:
    """Print each figure beside its target, and whether it was met."""
    if not figures:
        return
    table = Table("Figure", "Measured", "Target", "Result", title=title, box=box.SIMPLE_HEAD)
    table.columns[1].justify = table.columns[2].justify = "right"
    for figure in figures:
        value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:#.3g}"
        verdict = "[bold red]missed" if figure.missed else "[green]met" if figure.target else ""
        table.add_row(figure.name, f"{value} {figure.unit}", figure.target, verdict)
    console = Console()
    if not console.is_terminal:
        console.width = 150  # In a log, each figure should stay on one line.
    console.print(table)
