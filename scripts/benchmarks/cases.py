"""What a module of benchmarks provides.

Each such module has `cases(folder, size)`, which writes its inputs into the empty
`folder` and yields `Case`s. They run in order, in that folder, each in a process of
its own, so a case may read what an earlier one wrote.
"""

from dataclasses import dataclass
from typing import Literal

Size = Literal["small", "large"]


@dataclass(frozen=True)
class Case:
    """One job, through the command line and through Python."""

    name: str
    command: str | None = None
    """What follows `torchdemeter` in a shell."""
    python: str | None = None
    """Statements to run after `import torchdemeter as td`."""
