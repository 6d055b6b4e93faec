import numpy as np
import pandas as pd
import pytest
import torch

import torchdemeter as td
from tests.models.demeter.small_fits import screens_of
from torchdemeter.models.demeter.equation import fold_change, hairpin_effect


@pytest.mark.parametrize("batch", [0, 1])
@torch.no_grad()
def test_the_modules_fused_forward_is_the_equation(batch):
    screens = screens_of(td.simulate("medium", genes=8, lines=7))
    pairs = pd.DataFrame({"hairpin": screens.library.hairpins[::2], "effect": "utr", "weight": 0.5})
    module, random = td.Demeter2.from_screens(screens, effects={"utr": pairs}), torch.Generator().manual_seed(0)
    for term in *module.parameters(), module.deviations:
        term.uniform_(generator=random)
    lines = torch.as_tensor(screens.batches[batch].lines)
    effects = module.by_kind((module.deviations[lines] + module.effect_means()).T)
    incidences = module.gene_incidence, module.seed_incidence, module.further_incidence
    genes, seeds, further = ((incidence @ own).T for incidence, own in zip(incidences, effects, strict=True))
    effect = hairpin_effect(
        genes=genes,
        seeds=seeds,
        off_target=module.off_target + further,
        gene_efficacy=module.gene_efficacy,
        seed_efficacy=module.seed_efficacy,
        screen_signal=module.screen_signal[lines, None],
    )
    expected = fold_change(
        effect,
        screen_scale=module.screen_scale[batch, lines, None],
        screen_offset=module.screen_offset[batch, lines, None],
        hairpin_offset=module.hairpin_offset[batch],
    )
    np.testing.assert_allclose(module(lines, batch), expected[:, screens.batches[batch].hairpins], rtol=1e-5)
