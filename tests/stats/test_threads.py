"""Work side by side gives what it gives in turn, whichever piece ends first."""

import threading
import time

import numpy as np
import pytest
import torch

from torchdemeter.stats.narrow import few_sums, one_plus
from torchdemeter.stats.threads import add_to, for_each, side_by_side

CPU = torch.device("cpu")


@pytest.fixture(params=[1, 2, 3, 9])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


@pytest.mark.parametrize("seed", range(3))
def test_results_and_sums_keep_the_order_of_the_pieces(threads, seed):
    rng = np.random.default_rng(seed)
    values = torch.tensor(rng.normal(size=(40, 2, 3)) * 10.0 ** rng.integers(-6, 6, (40, 2, 3)), dtype=torch.float32)
    waits, places = rng.exponential(0.001, 40), torch.tensor([0, 2, 3])
    total, expected = torch.zeros(2, 2, 5)

    def work(index):
        time.sleep(waits[index])
        add_to(total, values[index], places)
        return index

    assert list(side_by_side(work, range(40), CPU)) == list(range(40))
    for value in values:
        expected[:, places] += value
    assert torch.equal(total, expected)


def test_the_pieces_share_the_threads_and_have_no_gradients(threads):
    def work(_):
        time.sleep(0.005)
        return threading.get_ident(), torch.get_num_threads(), torch.is_grad_enabled()

    workers, shares, gradients = map(set, zip(*side_by_side(work, range(20), CPU), strict=True))
    assert len(workers) == min(threads, 4)
    assert (shares, gradients) == ({2 if threads == 9 else 1}, {False})
    assert (torch.get_num_threads(), torch.is_grad_enabled()) == (threads, True)
    assert [share for _, share, _ in side_by_side(work, [0], CPU)] == [threads]


@pytest.mark.parametrize("failing", [0, 2, 7])
def test_an_error_stops_the_work_and_leaves_no_thread(threads, failing):
    taken, before = [], threading.active_count()

    def work(index):
        taken.append(index)
        if index == failing:
            raise FloatingPointError

    with pytest.raises(FloatingPointError):
        for_each(work, range(1000), CPU)
    assert len(taken) < 30
    assert (threading.active_count(), torch.get_num_threads()) == (before, threads)


def test_the_quick_forms_equal_the_plain_ones():
    generator = torch.Generator().manual_seed(0)
    matrix, weights = torch.randn(7, 2, 5, generator=generator), torch.randn(3, 5, generator=generator)
    torch.testing.assert_close(few_sums(matrix, weights), matrix @ weights.T)
    for factor in (weights[0], matrix[:, 1, :1]):
        torch.testing.assert_close(one_plus(matrix[:, 0], factor), 1 + matrix[:, 0] * factor)
