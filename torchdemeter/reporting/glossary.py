"""The terms that a report explains, if it uses them."""

import re

# term: a pattern that finds its uses, and its meaning
_TERMS = {
    "FDR": (
        "FDR",
        "False discovery rate. Of a list of everything with an FDR up to 0.1, about a tenth is expected to be false.",
    ),
    "BFDR": (
        "BFDR|Bayesian (FDR|false)",
        "Bayesian FDR: the mean probability of being false, over a hit and all surer ones.",
    ),
    "lfdr": ("lfdr", "Local false discovery rate: the probability that this one reagent is not a hit."),
    "SD": (r"\bSDs?\b", "Standard deviation. The true effect is usually within two SDs of the estimate."),
    "log2 fold change": ("log2", "-1 is a halving, -2 a quartering, and +1 a doubling."),
    "Seed": (
        r"\b[Ss]eeds?\b",
        "Bases 2 to 8 of the guide strand. Through them a reagent silences many genes besides its target.",
    ),
    "Efficacy": ("[Ee]fficac", "The share of its gene's, or its seed's, full effect that a reagent shows."),
    "Screen signal": ("[Ss]creen signal", "How strongly a cell line shows knockdown. The typical line has about 1."),
    "SSMD": (
        "SSMD",
        "Strictly standardised mean difference: the gap between the means of two kinds of control, over the SD of "
        "the difference between one of each. The further from 0, the less they overlap.",
    ),
    "Z'": (
        r"Z'",
        "1 less three times the sum of the two controls' SDs over their gap. Above 0 they hardly overlap.",
    ),
    "Prior": (
        r"\b[Pp]riors?\b",
        "The spread of effects that the model expects before it looks at one gene or reagent. It is usually learned "
        "from all of them together.",
    ),
    "The prior's mode": (r"prior's mode", "The commonest effect, which is that of a reagent that does nothing."),
    "Posterior": ("[Pp]osterior", "What the model believes of an effect, from the prior and the data together."),
    "Unshrunk": (
        "[Uu]nshrunk",
        "From the measurements alone. The reported effect is shrunk: pulled towards the usual, if it is noisy.",
    ),
    "Epoch": ("[Ee]poch", "One pass of the fit through all the data."),
    "Loss": (r"\bLoss\b|\b[Tt]he loss\b", "How badly the model explains the data. The fit lowers it."),
    "Principal components": (
        "[Pp]rincipal component",
        "The directions in which the samples differ most. Samples that are alike lie close together on them.",
    ),
}


def explained(text: str) -> dict[str, str]:
    """The meanings of the terms that `text` uses."""
    return {term: meaning for term, (pattern, meaning) in _TERMS.items() if re.search(pattern, text)}
