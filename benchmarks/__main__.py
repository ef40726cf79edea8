"""Run the suites. Exit status: 0 if every target is met, 1 if one is missed, 2 if a run fails."""

import argparse
import importlib
import pkgutil
import signal
import sys

from benchmarks import suites
from benchmarks.harness import BenchmarkError, machine, report


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="short runs, for a rough figure")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suite if name not in known]:
        parser.error(f"no suite named {', '.join(unknown)}; choose from {', '.join(known)}")

    # Unwind on SIGTERM as on Ctrl-C, so that no server outlives the run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report.print_setting(machine.describe())
    missed = False
    for name in arguments.suite or known:
        suite = importlib.import_module(f"{suites.__name__}.{name}")
        figures: list[report.Figure] = []
        try:
            with machine.pinned(machine.CLIENT_CORE):
                figures.extend(suite.run(arguments.quick))
        except BenchmarkError as error:
            report.progress(f"The {name} suite failed: {error}")
            return 2
        finally:
            # What was measured before a failure is still worth seeing.
            report.print_figures(f"{name} (quick)" if arguments.quick else name, figures)
        missed |= any(figure.missed for figure in figures)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
