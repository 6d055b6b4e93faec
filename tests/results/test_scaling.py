import numpy as np
import pytest

from tests.results.made_up import make_library
from torchdemeter.errors import InputError
from torchdemeter.library.controls import Controls
from torchdemeter.results.scaling import control_scale

GOOD, POOR = [1, 1, 1], [1, 1]


def scale_of(effect, sd=None, efficacies=(GOOD,) * 4):
    """Two positive controls, then two negative ones."""
    library, efficacy = make_library({str(gene): ("G", values) for gene, values in enumerate(efficacies)})
    effect = np.array(effect, float)
    sd = np.ones_like(effect) if sd is None else np.array(sd, float)
    controls = Controls(np.array([0, 1]), np.array([2, 3]))
    return control_scale(library, controls, terms={"hairpins/gene_efficacy": efficacy}, effect=effect, sd=sd)


def test_medians_of_precision_weighted_averages_go_to_minus_one_and_zero():
    # The averages are -2, -4, 1 and 0.
    scale = scale_of([[-1, -4, 1, 1], [-6, np.nan, 1, -1]], sd=[[1, 1, 1, 3], [2, np.nan, 2, 3]])
    assert scale.from_controls
    assert scale.apply(np.array([-3, 0.5])) == pytest.approx([-1, 0])
    assert scale.invert(-0.5) == pytest.approx(-1.25)


def test_filtered_controls_do_not_set_the_scale():
    scale = scale_of([[-2, -9, 0, 7]], efficacies=(GOOD, POOR, GOOD, POOR))
    assert (scale.shift, scale.unit) == (0, 2)


def test_filtered_controls_set_the_scale_when_there_are_no_others():
    scale = scale_of([[-2, -4, 0, 2]], efficacies=(POOR,) * 4)
    assert (scale.shift, scale.unit) == (1, 4)


def test_effects_without_sds_are_weighted_equally():
    scale = scale_of([[-1, -1, 0, 0], [-3, -3, 0, 0]], sd=np.full((2, 4), np.nan))
    assert (scale.shift, scale.unit) == (0, 2)


def test_positive_controls_that_are_not_depleted_are_refused():
    with pytest.raises(InputError, match="not more depleted"):
        scale_of([[0, 0, -2, -2]])


def test_controls_that_are_alike_set_no_scale():
    assert not scale_of([[1, 1, 1, 1]]).from_controls


def test_controls_that_are_blank_everywhere_are_refused():
    with pytest.raises(InputError, match="No negative control"):
        scale_of([[-1, -1, np.nan, np.nan]])
