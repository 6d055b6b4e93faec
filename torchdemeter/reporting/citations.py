"""The works that a methods paragraph cites."""

DEMETER2 = (
    "McFarland JM et al. (2018). Improved estimation of cancer dependencies from large-scale RNAi screens using "
    "model-based normalization and data integration. Nature Communications 9:4610."
)
SCREENBEAM = (
    "Yu J, Silva J, Califano A (2016). ScreenBEAM: a novel meta-analysis algorithm for functional genomics screens "
    "via Bayesian hierarchical modeling. Bioinformatics 32:260-267."
)
SHRINKHT = (
    "van de Wiel MA et al. (2013). Analysis of small-sample clinical genomics studies using multi-parameter "
    "shrinkage: application to high-throughput RNA interference screening. BMC Medical Genomics 6(S2):S1."
)
PYRO = (
    "Bingham E et al. (2019). Pyro: deep universal probabilistic programming. "
    "Journal of Machine Learning Research 20(28):1-6."
)
