"""One writer at a time, on any file system: a claim is a file that only one job can create, and keeps touching."""

import os
import socket
import threading
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

TRIES = 100
POLL_SECONDS = 0.02
BEAT_SECONDS = 1.0
SILENCE_SECONDS = 30.0  # after which a job that cannot be seen, as on another machine, counts as killed


class ClaimedError(Exception):
    """Another job is alive and has the claim. The text says which."""


class Claim:
    """Asks for no lock, which many cluster file systems lack, and compares no clocks but the file system's own.

    A job that is suspended can lose its claim, so it asks `is_held` before each change that others can see.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.token = path, uuid.uuid4().hex[:12]
        self._text = f"{self.token}\n{os.getpid()}\n{_machine()}".encode()
        self._released = threading.Event()
        self._beating = threading.Thread(target=self._beat, daemon=True)

    def take(self, silence: float, *, wait: bool) -> None:
        """With `wait`, watch another job's claim until it is touched, given up, or `silence` seconds old."""
        first = None
        while not self._create():
            try:
                text, touched = seen = self._read()
                silent = self._now() - touched
            except FileNotFoundError:
                continue
            _, pid, host, space = (text.decode(errors="replace").split("\n") + [""] * 3)[:4]
            if silent > silence or (f"{host}\n{space}" == _machine() and _has_ended(pid)):
                self._end(seen)
            elif not wait or (text and first and first[0] == text and first[1] != touched):
                raise ClaimedError(f"process {pid} on {host}")
            else:
                first = seen
                time.sleep(POLL_SECONDS)
        self._beating.start()

    def is_held(self) -> bool:
        try:
            return self._read()[0] == self._text
        except FileNotFoundError:
            return False

    def release(self) -> None:
        self._released.set()
        if self._beating.is_alive():
            self._beating.join()
        with suppress(OSError):
            if self.is_held():
                self.path.unlink()
            self.path.parent.rmdir()

    def _create(self) -> bool:
        for tries_left in reversed(range(TRIES)):
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                file = self.path.open("xb")
                break
            except (FileExistsError, FileNotFoundError):  # or another job has just tidied the folder away
                if self.path.is_file():
                    return False
                if not tries_left:
                    raise
        try:
            with file:
                file.write(self._text)
        except BaseException:
            self.path.unlink(missing_ok=True)
            raise
        return True

    def _end(self, seen: tuple[bytes, float]) -> None:
        """Remove a dead claim. Only one of the jobs that saw it may, or a slow one would remove its successor."""
        turn = self.path.with_name(f"ending-{zlib.crc32(repr(seen).encode()):08x}")
        with suppress(FileNotFoundError):
            try:
                turn.touch(exist_ok=False)
            except FileExistsError:
                time.sleep(POLL_SECONDS)
                if self._now() - turn.stat().st_mtime > SILENCE_SECONDS:
                    turn.unlink()
                return
            try:
                if self._read() == seen:
                    self.path.unlink()
            finally:
                turn.unlink()

    def _read(self) -> tuple[bytes, float]:
        with self.path.open("rb") as file:  # NFS answers a plain `stat` from its cache, but not an `open`
            return file.read(1000), os.fstat(file.fileno()).st_mtime

    def _now(self) -> float:
        clock = self.path.with_name(f"clock-{self.token}")
        try:
            clock.touch()
            return clock.stat().st_mtime
        finally:
            clock.unlink(missing_ok=True)

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(OSError):
                if self.is_held():
                    os.utime(self.path)


def _machine() -> str:
    """Within this, a process id names one process. Containers can share a host name and not their ids."""
    space = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}\n{space.stat().st_ino if space.exists() else ''}"


def _has_ended(pid: str) -> bool:
    if os.name != "posix" or not pid.isdecimal():  # on Windows, signal 0 is Ctrl-C
        return False
    try:
        os.kill(int(pid), 0)
    except (OSError, OverflowError) as error:
        return not isinstance(error, PermissionError)
    return False
