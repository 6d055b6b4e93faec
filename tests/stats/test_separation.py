import numpy as np
import pytest

from torchdemeter.stats.separation import ssmd, z_prime


def test_ssmd_and_z_prime_follow_their_definitions():
    positive, negative = [-3, 0, 3], [46, 50, 54]  # SDs of 3 and 4
    assert ssmd(positive, negative) == pytest.approx(-10)
    assert z_prime(positive, negative) == pytest.approx(1 - 21 / 50)


def test_blanks_are_left_out_and_one_value_has_no_spread():
    positive = np.array([[-3, 0, np.nan, 3], [1, np.nan, np.nan, np.nan]]).T
    negative = np.array([[46, 50, 54]] * 2).T
    np.testing.assert_allclose(ssmd(positive, negative, axis=0), [-10, np.nan])
