"""The chance that a gene's whole signal is one hairpin's effect on some other gene.

Such a hairpin varies between lines as an on-target one does, so the fit gives it a high efficacy and calls the
gene's other hairpins duds. The more of those there are, the likelier it is that the one is a stray.
"""

import torch
from torch import Tensor

from torchdemeter.models.demeter.module import Demeter2

STRAY_ODDS, PRIOR_GENES = 0.03, 10.0  # for a hairpin, before any data, and the weight of that
CLEAR_EVIDENCE = 5.0


def stray_chance(module: Demeter2, support: Tensor, odds: Tensor, *, learn: bool) -> Tensor:
    """Return the chance for each gene, and with `learn` first refit the prior `odds` in place.

    `support` [2, hairpins] is the log Bayes factor for a hairpin following its genes rather than ignoring them:
    from all of its values, and from the differences between lines alone. Strays that show only in a hairpin's mean
    are left to the tails of `GeneLevels`.
    """
    hairpin, gene = module.gene_incidence.indices()
    by_pair, empty = support[:, hairpin], support.new_zeros(2, module.sizes["genes"])
    best, by_lines = empty.scatter_reduce(1, gene.expand(2, -1), by_pair, "amax", include_self=False)
    count, total = empty.index_add(1, gene, torch.stack([torch.ones_like(by_pair[0]), by_pair[0]]))
    seen = by_lines.clamp_min(0) / (by_lines.clamp_min(0) + CLEAR_EVIDENCE)
    for _ in range(20 if learn else 0):
        chance = (odds.log() + best - total).sigmoid()
        odds.copy_((seen @ chance + PRIOR_GENES * 5 * STRAY_ODDS) / (seen @ (count * (1 - chance)) + PRIOR_GENES * 5))
    return seen * (odds.log() + best - total).sigmoid()
