"""Small arrays come back as they were written."""

import h5py
import numpy as np
import pytest

from torchdemeter.io import hdf5


@pytest.mark.parametrize(
    "values",
    [np.zeros((300, 70), np.float32), np.zeros(()), np.zeros((0, 3)), np.array([0, np.nan]), np.eye(400)[:, -1]],
    ids=["zeros", "one zero", "empty", "zero and blank", "all but the last zero"],
)
def test_zeros_are_read_back_here_and_by_h5py(values, tmp_path):
    with hdf5.create(tmp_path / "file.h5") as file:
        hdf5.write(file, "values", values)
    with h5py.File(tmp_path / "file.h5") as file:
        np.testing.assert_array_equal(hdf5.read(file, "values"), values, strict=True)
        np.testing.assert_array_equal(file["values"][()], values, strict=True)
