"""The module that a finished run's results describe."""

import numpy as np
import torch

from torchdemeter.models.demeter.inference.blocks import build_module
from torchdemeter.models.demeter.inference.ranks import Ranks
from torchdemeter.models.demeter.module import Demeter2
from torchdemeter.results.libraries import stored_library
from torchdemeter.results.reader import Results

# Where the results keep each term of the module.
STORED_AS = {
    "gene_mean": "genes/mean_effect",
    "gene_spread": "genes/spread",
    "seed_mean": "seeds/mean_effect",
    "seed_spread": "seeds/spread",
    "gene_efficacy": "hairpins/gene_efficacy",
    "seed_efficacy": "hairpins/seed_efficacy",
    "off_target": "hairpins/off_target",
    "hairpin_noise": "hairpins/noise_factor",
    "offset_variance": "hairpins/unfitted_variance",
    "hairpin_offset": "hairpin_offsets/mean",
    "screen_signal": "lines/screen_signal",
    "screen_scale": "screens/scale",
    "screen_offset": "screens/offset",
    "noise_variance": "screens/noise_variance",
}


def rebuild_module(results: Results, device: torch.device) -> Demeter2:
    """Return the module in fold-change units, with the reported effects. A blank is a deviation of zero."""
    batches = [np.flatnonzero(~np.isnan(offsets)) for offsets in results.array("hairpin_offsets/mean")]
    module = build_module(stored_library(results), batches, len(results.labels("lines")), device)
    for name, path in STORED_AS.items():
        if results.has(path):
            term, stored = getattr(module, name).data, torch.from_numpy(results.array(path)).to(device)
            term.copy_(stored.where(stored.isfinite(), term))
    for lines in Ranks().line_runs(*module.deviations.shape):
        rows = slice(lines[0], lines[-1] + 1)
        effects = np.hstack(
            [results.scale.invert(results.array("gene_effect", rows)), results.array("seed_effect", rows)]
        )
        module.deviations[rows] = (torch.from_numpy(effects).to(device) - module.effect_means().detach()).nan_to_num()
    return module
