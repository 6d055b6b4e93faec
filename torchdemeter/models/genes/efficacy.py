"""The learned prior of efficacies: a mixture of poor, middling and good reagents."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchdemeter.stats.mixtures import learned_weights
from torchdemeter.stats.terms import Terms

CLASS_MEANS, CLASS_SDS = (0.04, 0.4, 0.8), (0.05, 0.18, 0.13)
EVEN_SHARES = (0.3, 0.4, 0.3)
PRIOR_REAGENTS, PRIOR_SHARE = 10.0, 0.003  # the weight of those shares, which keeps the efficacies' scale from drifting
ITERATIONS = 20
LEAST = 0.01
MEAN_EFFICACY = 0.5  # unless the reagents prove to be more alike than if they were uniform on [0, 1]
EFFICACY_PRECISION = 10.0  # of the prior, roughly


@dataclass(frozen=True, eq=False)
class Classes:
    """A mixture of Gaussians for each reagent. All are [classes, reagents]."""

    shares: Tensor
    means: Tensor
    variances: Tensor

    def mean(self) -> Tensor:
        return (self.shares * self.means).sum(0)

    def variance(self) -> Tensor:
        return (self.shares * (self.variances + (self.means - self.mean()) ** 2)).sum(0)


class EfficacyPrior(Terms):
    shares: Tensor

    def __init__(self, device: torch.device, *, alike: bool = False) -> None:
        """If reagents are taken to be `alike`, all classes are one narrow peak."""
        super().__init__({}, device)
        self.means, sds, self.even = torch.tensor([CLASS_MEANS, CLASS_SDS, EVEN_SHARES], device=device)[..., None]
        if alike:
            self.means, sds = torch.full_like(sds, MEAN_EFFICACY), torch.full_like(sds, LEAST)
        self.variances = sds**2
        self.declare("shares", f"{len(CLASS_MEANS)} 1", self.even)

    def given(self, information: Tensor, moment: Tensor) -> Classes:
        """Combine the prior with a Gaussian likelihood: its precision, and that times its mean."""
        kept = 1 / (1 + information * self.variances)
        shares = self._log_joint(information, moment).softmax(0).clamp_min(1e-6)
        return Classes(shares, ((self.means + self.variances * moment) * kept).clamp(0, 1), self.variances * kept)

    def log_bayes_factor(self, information: Tensor, moment: Tensor) -> Tensor:
        """For an efficacy from this prior, against one of zero."""
        return self._log_joint(information, moment).logsumexp(0)

    def _log_joint(self, information: Tensor, moment: Tensor) -> Tensor:
        kept = 1 / (1 + information * self.variances)
        gain = moment * (2 * self.means + moment * self.variances) - information * self.means**2
        return (kept * gain + kept.log()) / 2 + self.shares.log()

    def moments(self) -> tuple[Tensor, Tensor]:
        prior = Classes(self.shares, self.means, self.variances)
        return prior.mean(), prior.variance()

    def learn(self, classes: Tensor) -> None:
        """Step towards the shares that best explain the reagents, given their posterior `classes` under this prior."""
        by_class, counts = (
            (classes / self.shares).T,
            (PRIOR_REAGENTS + PRIOR_SHARE * classes.shape[1]) * self.even[:, 0],
        )
        self.shares = learned_weights(by_class, self.shares[:, 0], counts, ITERATIONS)[0][:, None]


def _saturated(information: Tensor) -> Tensor:
    """The share of an efficacy's prior variance that `information` removes."""
    return information / (information + EFFICACY_PRECISION)


def conventional_factor(information: Tensor, moment: Tensor, trust: Tensor) -> Tensor:
    """Only products of efficacies and effects are seen. Return the factor on the efficacies that puts the best near 1.

    `information` and `moment` are the likelihood of each, of which only the share `trust` has been counted.
    """
    weight, estimate = _saturated(information), moment / information.clamp_min(1e-6)
    mean = ((moment / (information + EFFICACY_PRECISION)).sum() + MEAN_EFFICACY) / (weight.sum() + 1)
    excess = weight**2 @ ((estimate - mean) ** 2 - trust / information.clamp_min(1e-6)) / mean**2
    # A uniform distribution reaches the root of 3 SDs above its mean.
    reach = ((3 * excess + 5) / (weight.square().sum() + 5)).clamp_min(0).sqrt()
    return (1 / (1 + reach)).clamp(MEAN_EFFICACY, CLASS_MEANS[-1]) / mean
