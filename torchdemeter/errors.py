"""The ways in which a call ends early without a fault in the program."""

import signal


class InputError(ValueError):
    """A file or option cannot be used. The message names the file, the place, the cause and the mend."""


class Interrupted(SystemExit):
    """A signal stopped the work. If nothing catches this, the process exits with 128 plus the signal's number."""

    code: int

    def __init__(self, number: int, advice: str = "") -> None:
        super().__init__(128 + number)
        self.message = f"stopped by {signal.Signals(number).name}. {advice}".strip()

    def __str__(self) -> str:
        return self.message
