from dataclasses import asdict

import h5py
import numpy as np
import pytest

from torchdemeter.assays.screens.reading import read_screens
from torchdemeter.errors import InputError
from torchdemeter.workflows.pack import pack


@pytest.fixture
def packed(batches, targets, tmp_path):
    pack(batches, targets=targets, out=tmp_path / "screens.h5")
    return tmp_path / "screens.h5"


@pytest.mark.parametrize("sequences", [None, "none"])
def test_packed_screens_equal_those_read_directly(batches, targets, tmp_path, frames, sequences):
    direct = read_screens(batches, targets=targets, sequences=sequences)
    stored = pack(batches, targets=targets, sequences=sequences, out=tmp_path / "screens")
    assert (stored.digest, stored.record) == (direct.digest, direct.record)
    assert read_screens(tmp_path / "screens").digest == direct.digest
    np.testing.assert_equal(asdict(stored.library), asdict(direct.library))
    assert all(frame.equals(frames(direct)[name]) for name, frame in frames(stored).items())
    for rows in (np.array([0, 2, 3]), [4], slice(1, 3), 2, np.array([], int)):
        np.testing.assert_array_equal(stored.batches[1].values[rows], direct.batches[1].values[rows], strict=True)


def test_damaged_line_is_found_when_it_is_read_and_not_before(packed):
    with h5py.File(packed) as file:
        offset = file["batches/0/values"].id.get_chunk_info_by_coord((2, 0)).byte_offset
    with packed.open("r+b") as file:
        file.seek(offset)
        file.write(b"damage")
    values = read_screens(packed).batches[0].values
    assert values[[0, 1, 3]].shape == (3, 1200)
    with pytest.raises(InputError, match=r"screens\.h5 is damaged"):
        values[[2]]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data.replace(b"LINE003", b"LINE00x"), lambda data: b""]
)
def test_damaged_file_is_refused(packed, damage):
    packed.write_bytes(damage(packed.read_bytes()))
    with pytest.raises(InputError, match=r"screens\.h5 is damaged"):
        read_screens(packed)


def test_newer_file_is_refused(packed):
    with h5py.File(packed, "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(InputError, match="Upgrade"):
        read_screens(packed)


def test_packed_file_accepts_only_its_own_targets_and_kind(packed, matrix, targets):
    assert read_screens(packed, targets=targets, sequences="trc").digest == read_screens(packed).digest
    with pytest.raises(InputError, match="other targets"):
        read_screens(packed, targets=targets.iloc[1:])
    with pytest.raises(InputError, match="packed with --sequences trc"):
        read_screens(packed, sequences="none")
    with pytest.raises(InputError, match="cannot be joined"):
        read_screens([packed, matrix], targets=targets)


def test_file_of_version_1_opens_whole(tiny, matrix, targets, frames):
    stored = read_screens(tiny.parent / "formats" / "screens_v1.h5")
    direct = read_screens({"a": matrix.iloc[:20, :3], "b": matrix.iloc[10:30, 2:4]}, targets=targets)
    assert stored.digest == direct.digest
    assert [entry["role"] for entry in stored.record["inputs"]] == ["targets", "fold_changes", "fold_changes"]
    np.testing.assert_equal(asdict(stored.library), asdict(direct.library))
    assert all(frame.equals(frames(stored)[name]) for name, frame in frames(direct).items())
