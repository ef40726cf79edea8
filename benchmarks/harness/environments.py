"""A virtual environment for each peer, since their pins conflict with ours."""

import shutil
import subprocess
from pathlib import Path

from benchmarks.harness import BenchmarkError, machine, report

PEERS = Path(__file__).resolve().parents[1] / "peers"


def python_for(peer: str) -> Path:
    """The interpreter that has `peers/<peer>.txt`, installed on first use or if the pins change."""
    pins = PEERS / f"{peer}.txt"
    home = machine.WORK / "environments" / peer
    python, receipt = home / "bin" / "python", home / "installed.txt"
    if not (python.exists() and receipt.exists() and receipt.read_text() == pins.read_text()):
        report.progress(f"Installing {peer} in {home}")
        execute(_base_python(), "-m", "venv", "--clear", home)
        execute(python, "-m", "pip", "install", "--quiet", "--requirement", pins)
        shutil.copyfile(pins, receipt)  # Last, so that an interrupted install is done again.
    return python


def versions(peer: str, *packages: str) -> str:
    """The pinned versions of some of a peer's packages, for the report."""
    pins = (line.partition("==") for line in (PEERS / f"{peer}.txt").read_text().splitlines())
    return ", ".join(f"{name} {version}" for name, _, version in pins if name in packages)


def execute(*command: str | Path) -> None:
    """Run a set-up command, showing its output only if it fails."""
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        output = (run.stdout + run.stderr)[-2000:]
        raise BenchmarkError(f"`{' '.join(map(str, command))}` failed:\n{output}")


def _base_python() -> str:
    # MLServer 1.7 does not install on Python 3.13 or later.
    for name in ("python3.12", "python3.11"):
        # pyenv has a command for every installed version, which fails unless it is selected.
        if shutil.which(name) and not subprocess.run([name, "-V"], capture_output=True).returncode:
            return name
    raise BenchmarkError("the peers need python3.11 or python3.12 on the PATH")
