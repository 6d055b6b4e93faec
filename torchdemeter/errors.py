"""The one error that means bad input, not a fault in the program."""


class InputError(ValueError):
    """A file or option cannot be used. The message names the file, the place, the cause and the mend."""
