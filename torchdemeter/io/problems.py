"""Faults in an input, gathered so that they can all be mended in one go."""

from collections.abc import Iterator
from contextlib import contextmanager

from torchdemeter.errors import InputError

MAX_LISTED = 100


class Problems(list[str]):
    """Messages, each naming a file, a place, a cause and a mend."""

    @contextmanager
    def gathering(self, place: str = "") -> Iterator[None]:
        """Add the block's InputError to the list, after the `place` that led to it, and go on after the block."""
        try:
            yield
        except InputError as error:
            found = getattr(error, "problems", [str(error)])
            self.extend(f"{place}: {problem}" if place else problem for problem in found)

    def error(self) -> InputError:
        """One error that lists them."""
        distinct = list(dict.fromkeys(self))
        heading = [f"{len(distinct):,} problems:"] if len(distinct) > 1 else []
        more = [f"and {len(distinct) - MAX_LISTED:,} more"] if len(distinct) > MAX_LISTED else []
        error = InputError("\n- ".join([*heading, *distinct[:MAX_LISTED], *more]))
        vars(error)["problems"] = distinct  # so that a caller's list can take them in one by one
        return error

    def refuse(self) -> None:
        """Raise the error, if there are any."""
        if self:
            raise self.error()
