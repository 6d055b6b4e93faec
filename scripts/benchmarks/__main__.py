"""Time commands and Python functions in fresh processes, and print a Markdown table. For Linux.

Times are wall seconds with start-up included; memory is the peak resident size. The inputs are simulated.
"""

import argparse
import re
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory

MODULES = ("fits", "reads", "contrast", "plates", "analyses", "reports")
# Memory is read from a small parent, because a child's peak starts at its parent's size.
WATCHER = (
    "import resource, subprocess, sys;"
    "status = subprocess.run(sys.argv[1], shell=True, stdout=subprocess.DEVNULL).returncode;"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
)


def timed(command: str | None, folder: Path, repeats: int) -> str:
    """The table cells for the fastest of `repeats` runs of a shell command."""
    runs = []
    for _ in range(repeats if command else 0):
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", WATCHER, command], cwd=folder, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        runs.append((time.perf_counter() - began, int(done.stdout) / 1e6 * 1.024))
    return "{:.1f} | {:.2f}".format(*min(runs)) if runs else " | "


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmarks", description=__doc__)
    parser.add_argument("--size", choices=("small", "large"), default="small")
    parser.add_argument("--only", nargs="+", choices=MODULES, default=MODULES)
    parser.add_argument("--match", default="", help="run the cases whose names match; some need earlier ones")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--peer", help="a shell command to time after each case, in the folder of its inputs")
    arguments = parser.parse_args()
    python = quote(sys.executable)
    columns = ["Command", "Python", *["Peer"] * bool(arguments.peer)]
    print("| Job |", *(f"{name}, s | GB |" for name in columns), "\n|---|" + "--:|" * 2 * len(columns))
    for module in arguments.only:
        with TemporaryDirectory() as folder:
            for case in import_module(f"scripts.benchmarks.{module}").cases(Path(folder), arguments.size):
                if re.search(arguments.match, case.name):
                    commands = [
                        case.command and f"{python} -m torchdemeter {case.command}",
                        case.python and f"{python} -c {quote('import torchdemeter as td; ' + case.python)}",
                        arguments.peer,
                    ]
                    cells = (timed(command, Path(folder), arguments.repeats) for command in commands[: len(columns)])
                    print(f"| {case.name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
