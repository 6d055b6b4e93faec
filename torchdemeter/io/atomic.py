"""Writes that either finish or leave the old files as they were."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STAGING_PREFIX = ".partial-"


@contextmanager
def replacing_files(folder: Path) -> Iterator[Path]:
    """Yield an empty staging folder, whose files move into `folder` once all of them are written."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as staging:
            yield Path(staging)
            written = sorted(Path(staging).iterdir())
            for path in written:
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            for path in written:
                path.replace(folder / path.name)
    except BaseException:
        for path in missing:
            if not any(path.iterdir()):
                path.rmdir()
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` on success."""
    with replacing_files(path.parent) as staging:
        yield staging / path.name
