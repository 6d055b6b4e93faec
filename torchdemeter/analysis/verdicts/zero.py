"""What counts as no effect, in words."""

from typing import Any

from torchdemeter.analysis.verdicts.findings import Finding


def judge_zero(zero: dict[str, Any], *, chosen: bool) -> Finding:
    """`zero` is the gene model's, in log2. --zero makes it `chosen`."""
    if not zero["disagree"]:
        return Finding("good", "zero", "The negative controls agree with the bulk of the library on what no effect is.")
    if zero["controls"] is None:
        text = "Many genes seem to act, and no negative controls show what no effect is, so effects may be too shallow."
        return Finding("caution", "zero", text, advice="Give --negative, or a --reference.")
    gap = zero["controls"] - zero["library"]
    text = f"The negative controls lie {abs(gap):.2g} log2 {'above' if gap > 0 else 'below'} the bulk of the library."
    outcome = {
        "controls": "Effects are measured from the controls.",
        "library": "Effects are measured from the bulk.",
        "undecided": "The data do not say which shows no effect, so only what holds either way is a hit.",
    }
    advice = "" if chosen else "Give --zero controls if most genes may be hits, or else --zero library."
    return Finding("fact" if chosen else "caution", "zero", f"{text} {outcome[zero['source']]}", advice=advice)
