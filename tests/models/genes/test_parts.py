"""The parts of the gene model, against direct sums and planted truth."""

import numpy as np
import pytest
import torch
from scipy import stats

from torchdemeter.library.seeds import reverse_complement
from torchdemeter.library.strands import sense_strands
from torchdemeter.models.genes.chance import Chance
from torchdemeter.models.genes.composition import CompositionRegression
from torchdemeter.models.genes.model import GeneModel, Measurements
from torchdemeter.models.genes.seeds import SeedRegression

CPU = torch.device("cpu")


def random_sequences(count, rng, length=21):
    bases = rng.integers(4, size=(count, length))
    return bases, np.array(["".join(row) for row in np.array(list("ACGT"))[bases]], object)


@pytest.mark.parametrize("seed", range(3))
def test_the_tabulated_likelihood_is_the_direct_sum_over_efficacies_and_chance(seed):
    rng = np.random.default_rng(seed)
    gene, value, variance = np.repeat(np.arange(6), 4), rng.normal(-0.5, 1.2, 24), rng.uniform(0.02, 1, 24)
    model = GeneModel(torch.tensor(np.stack([np.arange(24), gene])), 6, None, torch.zeros(24, dtype=torch.long))
    chance, classes, effects = model.chance, model.efficacies, model.effects
    levels, cells = effects.levels.numpy(), effects.cells.numpy()
    density = 0
    for share, mean, scatter in torch.cat([classes.shares, classes.means, classes.variances], 1).tolist():
        for weight, centre, sd in zip(chance.weights, chance.means - chance.mean(), chance.sds, strict=True):
            total = variance[:, None] + float(sd) ** 2 + scatter * levels**2 + (mean * cells) ** 2 / 12
            density += share * float(weight) * stats.norm.pdf(value[:, None], mean * levels + float(centre), total**0.5)
    direct = np.log(density).reshape(6, 4, -1).sum(1)
    model.update(Measurements(torch.tensor(value).float(), torch.tensor(variance).float()))
    plausible = direct > direct.max(1, keepdims=True) - 6
    np.testing.assert_allclose(model.levels.log_likelihood.numpy()[plausible], direct[plausible], atol=0.25)


def test_normal_scores_of_draws_from_chance_are_standard_normal():
    chance, rng = Chance(CPU), np.random.default_rng(0)
    component = torch.multinomial(chance.weights, 20_000, True, generator=torch.Generator().manual_seed(0))
    size, noise = torch.tensor(rng.uniform([0.5, 0.01], 2, (20_000, 2)).T)
    first, second = torch.tensor(rng.standard_normal((2, 20_000)))
    drawn = size * (chance.means[component] + chance.sds[component] * first) + noise.sqrt() * second
    assert stats.kstest(chance.normal_scores(drawn, noise, size), "norm").pvalue > 0.01


def test_seeds_are_learned_from_shared_words_and_not_from_a_genes_own_effect():
    rng = np.random.default_rng(0)
    (bases, sequences), gene = random_sequences(20_000, rng), np.arange(20_000) // 5
    by_core, by_gene = rng.normal(size=4**6)[bases[:, 11:17] @ 4 ** np.arange(6)], rng.normal(size=4000)[gene]
    regression = SeedRegression(sense_strands(sequences, "trc"), torch.tensor(gene))
    for _ in range(12):
        predicted, _ = regression.update(torch.tensor(by_core + by_gene).float(), torch.ones(20_000))
    assert np.corrcoef(predicted, by_core)[0, 1] > 0.75
    assert abs(np.corrcoef(predicted, by_gene)[0, 1]) < 0.03


def test_bases_outside_the_seed_predict_in_a_small_library_and_for_new_sequences():
    rng = np.random.default_rng(1)
    bases, sequences = random_sequences(1000, rng)
    true = rng.normal(0, 0.25, (10, 4))[np.arange(10), bases[:, :10]].sum(1)
    regression = CompositionRegression(sense_strands(sequences[:500], "trc"), 500, CPU)
    value = torch.tensor(true[:500] - true[:500].mean() + rng.normal(size=500)).float()
    for _ in range(4):
        left_out = regression.update(value, torch.ones(500))
    assert np.corrcoef(left_out, true[:500])[0, 1] > 0.7
    assert np.corrcoef(regression.predict(sense_strands(sequences[500:], "trc")), true[500:])[0, 1] > 0.7
    assert abs(np.corrcoef(left_out, value.numpy() - true[:500])[0, 1]) < 0.12  # its own noise does not come back


def test_a_guide_strand_is_read_as_its_sense_strand_and_a_pool_as_its_members():
    _, sequences = random_sequences(3, np.random.default_rng(2), 19)
    guides = [reverse_complement(sequence) + "TT" for sequence in sequences]
    sense, pooled = sense_strands(sequences, "sirna"), sense_strands(["+".join(guides[:2]), "", guides[2]], "guide")
    np.testing.assert_array_equal(pooled.bases, sense.bases)
    assert (pooled.seed_start, pooled.reagent.tolist()) == (sense.seed_start, [0, 0, 2])
