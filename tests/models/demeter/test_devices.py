"""Device placement, as far as a CPU can show it."""

import pandas as pd
import pytest
import torch
from torch.overrides import TorchFunctionMode

import torchdemeter as td
from tests.models.demeter.small_fits import WithParameter, fit_of, screens_of, trained
from torchdemeter.models.demeter.inference import blocks
from torchdemeter.models.demeter.posterior.estimates import Estimates
from torchdemeter.stats.threads import CHUNK_VALUES

PRESETS = ["default", "paper"]


@pytest.fixture(scope="module")
def truth():
    return td.simulate("medium", genes=80, lines=8)


class ReadsBack(TorchFunctionMode):
    """Lists the calls that would make the host wait for a GPU."""

    WAITING = frozenset({"item", "tolist", "numpy", "cpu", "nonzero", "unique", "__bool__", "__int__", "__float__"})

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        masked = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        if name in self.WAITING or masked:
            self.calls.append(name)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("preset", PRESETS)
def test_no_tensor_is_made_on_the_default_device(truth, preset):
    """With another default, a tensor made without naming the fit's device fails as it would beside a GPU's."""
    screens = screens_of(truth)
    with torch.device("meta"):
        [found] = Estimates(trained(screens, preset=preset, max_epochs=2)).matrices(-0.5)
    [expected] = Estimates(trained(screens, preset=preset, max_epochs=2)).matrices(-0.5)
    assert found["gene_effect"] == pytest.approx(expected["gene_effect"], nan_ok=True)


def test_a_step_reads_back_only_its_loss(truth):
    training = trained(screens_of(truth), steps=3, batch_size=4)
    with ReadsBack() as mode:
        training.advance()
    assert mode.calls == ["item"]


@pytest.mark.parametrize(
    ("preset", "kind"), [("default", td.Demeter2), ("paper", td.Demeter2), ("default", WithParameter)]
)
def test_blocks_side_by_side_give_the_fit_of_one_thread_and_the_same_each_time(preset, kind, monkeypatch):
    monkeypatch.setitem(blocks.BLOCK_VALUES, "cpu", 1)
    monkeypatch.setitem(CHUNK_VALUES, "cpu", 3000)
    screens = screens_of(td.simulate("combined", genes=40, lines=70))
    options = {"preset": preset, "max_epochs": 2, "batch_size": 70, "device": "cpu"} | (
        {"rounds": 2} if preset == "paper" else {}
    )
    alone, first, second = (
        td.fit(screens, model=kind.from_screens(screens, preset=preset), threads=threads, **options).gene_effect
        for threads in (1, 3, 3)
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    pd.testing.assert_frame_equal(first, alone, atol=0.005)


def test_moving_the_module_moves_all_of_it(truth):
    module = fit_of(truth).model
    module([0])
    assert module.double()([0]).dtype == torch.float64
