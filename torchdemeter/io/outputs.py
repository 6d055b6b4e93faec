"""The one way to write files: checked before the work, by one job at a time, and all of them or none."""

import errno
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

from torchdemeter.errors import InputError
from torchdemeter.io import claims
from torchdemeter.io.claims import Claim, ClaimedError

ABANDONED_SECONDS = 3600.0  # of silence, before another output's staging folder is cleared: its job may be suspended
_STAGING = re.compile(r"\.partial-[a-z0-9_]{8}")
_CLAIM = "claim"
_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.EEXIST, errno.ENAMETOOLONG)


class Output:
    """The files that a command writes into one folder. Make it before the work, which it refuses if it must.

        output = Output(out, ["genes.csv", "plots/genes.png"], overwrite=overwrite, inputs=[table])
        ...
        with output.writing() as staging:
            write_csv(staging / "genes.csv", genes)

    The first name stands for the whole result. Jobs with the same one exclude each other, and it is the first file
    to go and the last to come. If it was there, those of `names` that are not written again are removed.
    """

    def __init__(
        self, folder: str | PathLike[str], names: Iterable[str], *, overwrite: bool, inputs: Iterable[object] = ()
    ) -> None:
        self.folder, self.names, self.overwrite = Path(folder), list(dict.fromkeys(names)), overwrite
        self.inputs = list(inputs)
        self.written: list[Path] = []
        self._staging = self.folder / _staging_name(self.names[0])
        self._claim: Claim | None = None
        self._seen: list[tuple[int, int, int] | None] | None = None
        with self.held():
            for other in self.folder.glob(".partial-*"):
                if other != self._staging:
                    _clear_if_abandoned(other)
            self._check(self.names)

    @classmethod
    def of_file(cls, path: str | PathLike[str], *, overwrite: bool, inputs: Iterable[object] = ()) -> "Output":
        if Path(path).name in ("", ".."):
            raise InputError(f"{path} is a folder, where a file is to be written. Choose another --out.")
        return cls(Path(path).parent, [Path(path).name], overwrite=overwrite, inputs=inputs)

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.names]

    def spare(self, inputs: Iterable[object]) -> None:
        """Add inputs that came to light later."""
        self.inputs += inputs
        spare_inputs(self.paths, self.inputs)

    @contextmanager
    def held(self) -> Iterator[Claim]:
        """Keep other jobs out. `writing` does so by itself, and a long job that writes several times asks for it."""
        if self._claim:
            yield self._claim
            return
        claim = Claim(self._staging / _CLAIM)
        with ExitStack() as stack:
            try:
                stack.callback(_remove_if_empty, _missing_folders(self.folder))
                if self._staging.is_symlink():
                    raise FileExistsError(errno.EEXIST, "it is a link")
                stack.callback(claim.release)
                claim.take(claims.SILENCE_SECONDS, wait=True)
            except ClaimedError as job:
                raise InputError(
                    f"Another job ({job}) is writing {self.paths[0]}. Wait for it, or choose another --out."
                ) from None
            except OSError as error:
                if error.errno not in _UNWRITABLE:
                    raise
                if os.path.lexists(self._staging):
                    raise InputError(
                        f"{self._staging} is in the way ({error.strerror}), and may be another user's job. "
                        "Have it removed once that has ended, or choose another --out."
                    ) from None
                raise InputError(f"{self.folder} cannot be written ({error.strerror}). Choose another --out.") from None
            _recover(self._staging, claim)
            if self._seen not in (None, self._state()):
                raise self._taken()
            self._claim = claim
            try:
                yield claim
            finally:
                self._claim, self._seen = None, self._state()

    @contextmanager
    def writing(self, *, keep: Iterable[str] = ()) -> Iterator[Path]:
        """Yield an empty folder, whose files replace the earlier ones once all are whole. `keep` are not removed."""
        with self.held() as claim:
            work = self._staging / uuid.uuid4().hex[:8]
            try:
                (work / "new").mkdir(parents=True)
                try:
                    yield work / "new"
                    names = _files_in(work / "new")
                    for name in names:
                        flush(work / "new" / name)
                except (OSError, InputError):
                    if claim.is_held():  # or else the job that took the claim has taken these files away
                        raise
                if not claim.is_held():
                    raise self._taken()
                self._check(names)
                retired = set(self.names) - set(keep) if self.paths[0].exists() else set()
                earlier = [name for name in dict.fromkeys([*self.names, *names]) if name in retired or name in names]
                self._swap(work, [name for name in earlier if os.path.lexists(self.folder / name)], names)
            finally:
                _settle(work)
            self.written = [self.folder / name for name in earlier if name in names]

    def _swap(self, work: Path, earlier: list[str], names: list[str]) -> None:
        """All earlier files leave before a new one comes. If one cannot, as when open on Windows, all stay."""
        if len(names) == 1 and earlier in ([], names):
            _move(work / "new", self.folder, names[0])
            return
        for name in earlier:
            _move(self.folder, work / "old", name)
        (work / "new").rename(work / "ready")

    def _check(self, names: list[str]) -> None:
        paths = [self.folder / name for name in names]
        for path in paths:
            _missing_folders(path.parent)
            if path.is_dir():
                raise InputError(
                    f"{path} is a folder, where a file is to be written. Move it, or choose another --out."
                )
        spare_inputs(paths, self.inputs)
        if not self.overwrite and (taken := [name for name in names if (self.folder / name).exists()]):
            where = self.folder if self.folder.name else self.folder.resolve()
            raise InputError(f"{where} already has {', '.join(taken)}. Give --overwrite, or choose another --out.")

    def _taken(self) -> InputError:
        return InputError(f"Another job took {self.paths[0]} while this one ran. Choose another --out.")

    def _state(self) -> list[tuple[int, int, int] | None]:
        found = [path.stat() if path.exists() else None for path in self.paths]
        return [file and (file.st_ino, file.st_size, file.st_mtime_ns) for file in found]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """For the writers of single files: yield a path to write to, which takes the place of `path` on success."""
    if any(_STAGING.fullmatch(part) for part in path.parts):
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
    else:
        with Output.of_file(path, overwrite=True).writing() as staging:
            yield staging / path.name


def spare_inputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Refuse to write over an input, even with --overwrite. Inputs that are not paths are passed over."""
    read = {Path(source).resolve() for source in inputs if isinstance(source, str | PathLike)}
    for path in outputs:
        if path.resolve() in read:
            raise InputError(f"{path} is one of the inputs. Choose another --out.")


def _staging_name(first: str) -> str:
    return f".partial-{zlib.crc32(os.fsencode(first)):08x}"


def _missing_folders(folder: Path) -> list[Path]:
    chain = [folder, *folder.parents]
    nearest = next(place for place, path in enumerate(chain) if path.exists())
    if chain[nearest].is_file():
        raise InputError(f"{chain[nearest]} is a file, where a folder is needed. Choose another --out.")
    return chain[:nearest]


def flush(path: Path) -> None:
    """Wait until a file is on the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def _move(source: Path, target: Path, name: str) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(target / name)


def _settle(work: Path) -> None:
    """End a write, this job's or a killed one's: bring in the new files if they were ready, or else the old ones."""
    staging = work.parent
    source = work / "ready" if (work / "ready").is_dir() else work / "old"
    for name in sorted(_files_in(source), key=lambda name: _staging_name(name) == staging.name):
        if not (staging.parent / name).exists():
            _move(source, staging.parent, name)
    for folder in (work / "old", work):  # old files must not outlast the sign that they were replaced
        shutil.rmtree(folder, ignore_errors=True)


def _recover(staging: Path, claim: Claim) -> None:
    for path in list(staging.iterdir()):
        if path.is_dir() and claim.is_held():
            _settle(path)
        elif path != claim.path and claim.is_held():
            path.unlink(missing_ok=True)


def _clear_if_abandoned(staging: Path) -> None:
    if _STAGING.fullmatch(staging.name) and staging.is_dir() and not staging.is_symlink():
        claim = Claim(staging / _CLAIM)
        with suppress(ClaimedError, OSError):  # in a shared folder, it may be another user's
            try:
                claim.take(ABANDONED_SECONDS, wait=False)
                _recover(staging, claim)
            finally:
                claim.release()
