"""Messages on standard error, and the exit status."""

import io
import logging
import signal
import sys
from collections.abc import Callable

from torchdemeter.errors import InputError, Interrupted


def exit_status(program: str, run: Callable[[], object]) -> int:
    """Run a command. The status is 2 for bad input, 1 when the system fails it, and 128 plus a signal's number."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label need not fit the terminal's encoding
    logger, handler = logging.getLogger("torchdemeter"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1") if hasattr(signal, name)]
    before = {
        number: signal.signal(number, _interrupt) for number in stops
    }  # an exception removes what is half written
    try:
        run()
    except InputError as error:
        return _fail(f"{program}: {error}", 2)
    except Interrupted as stop:
        return _fail(f"{program}: {stop}", stop.code)
    except KeyboardInterrupt:
        return _fail(f"{program}: stopped.", 128 + signal.SIGINT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{program}: {place}{error.strerror or error}. {_what_is_left(error)}", 1)
    except MemoryError as error:
        return _fail(f"{program}: {str(error) or 'out of memory'}. {_what_is_left(error)}", 1)
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 0


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(number)


def _what_is_left(error: Exception) -> str:
    return " ".join(getattr(error, "__notes__", ["Earlier files are as they were."]))


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
