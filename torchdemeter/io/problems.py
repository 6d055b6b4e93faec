"""Faults in an input, gathered so that they can all be mended in one go."""

from collections.abc import Iterator
from contextlib import contextmanager

from torchdemeter.errors import InputError

MAX_LISTED = 100


class Problems(list[str]):
    """Messages, each naming a file, a place, a cause and a mend."""

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Add the block's InputError to the list, and go on after the block."""
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def error(self) -> InputError:
        """One error that lists them."""
        distinct = list(dict.fromkeys(self))
        heading = [f"{len(distinct):,} problems:"] if len(distinct) > 1 else []
        more = [f"and {len(distinct) - MAX_LISTED:,} more"] if len(distinct) > MAX_LISTED else []
        return InputError("\n- ".join([*heading, *distinct[:MAX_LISTED], *more]))

    def refuse(self) -> None:
        """Raise the error, if there are any."""
        if self:
            raise self.error()
