"""Files of a published data set, fetched by its DOI and checked against its checksums."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pooch

from torchdemeter.errors import InputError
from torchdemeter.io.names import word
from torchdemeter.io.outputs import Output
from torchdemeter.io.records import some

TIMEOUT_SECONDS = 60


def fetch_files(doi: str, names: Sequence[str], folder: Path, *, overwrite: bool, progress: bool = False) -> list[Path]:
    """Put the named files in `folder`. Those already there with the right checksum are not fetched again."""
    paths = Output(folder, names, overwrite=True).paths
    archive = pooch.create(folder, f"doi:{doi}/")
    with _reaching(f"The list of files of doi:{doi}"):
        archive.load_registry_from_doi()
    listed = {word(name): name for name in archive.registry}
    if absent := [name for name in names if word(name) not in listed]:
        raise InputError(f"doi:{doi} has no {some(absent)}. It has {some(archive.registry, 30)}. Fetch them by hand.")
    remote = {path: listed[word(path.name)] for path in paths}
    wanted = [path for path in paths if not (path.exists() and _has_checksum(path, archive.registry[remote[path]]))]
    outputs = [Output.of_file(path, overwrite=overwrite) for path in wanted]
    downloader = pooch.DOIDownloader(progressbar=progress, chunk_size=1 << 16, timeout=TIMEOUT_SECONDS)
    for path, output in zip(wanted, outputs, strict=True):
        with output.writing() as staging, _reaching(path.name):
            partial = staging / path.name
            downloader(archive.get_url(remote[path]), str(partial), archive)
            if not _has_checksum(partial, archive.registry[remote[path]]):
                raise ValueError("its checksum is not the published one")
    return paths


def _has_checksum(path: Path, checksum: str) -> bool:
    algorithm, _, digest = checksum.partition(":")
    return pooch.file_hash(str(path), algorithm) == digest.lower()


@contextmanager
def _reaching(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError) as error:  # pooch passes on what the network and the JSON raise
        raise OSError(f"{what} could not be fetched ({error}). Run the command again to go on") from error
