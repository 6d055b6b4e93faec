"""The scale of a fit's reported effects, and that of its threshold.

The first puts the controls' estimates at 0 and -1. Learned priors shrink those, so the threshold, which is about true
effects, is placed by the controls' unshrunk estimates.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.library.joining import gene_places
from torchdemeter.models.demeter.posterior.estimates import Estimates
from torchdemeter.results.reader import Results
from torchdemeter.results.scaling import Scale, control_scale

LISTS = ("positive", "negative")
MOST_SHRUNK = 0.4  # of the controls' unshrunk gap; a unit under that would blow up the effects of sure hits
LOOSE_REFERENCE = 1.2  # the growth in the gap between a reference's controls, past which its unit is not kept


def fit_scales(
    estimates: Estimates, terms: dict[str, np.ndarray], reference: Results | None, record: Record
) -> tuple[Scale, Scale]:
    training = estimates.training
    library, controls = training.screens.library, training.controls
    if reference:
        record.note("The reference sets the scale, so these lists only mark their genes.", LISTS if controls else ())
        places = gene_places(library.genes, reference.array("genes/id"))
        return _of_reference(reference, places, terms["genes/mean_effect"], record)
    if not controls or not len(controls.positive):
        return Scale(), Scale()
    zero = training.method.zero()
    if zero and zero.disagree and zero.source != "controls":  # the negative controls do not lie at zero
        controls = replace(controls, negative=controls.negative[:0])

    def scale_of(*, shrunk: bool) -> Scale:
        used = slice(len(controls.positive) + len(controls.negative))
        effect, sd = (array[:, used] for array in estimates.control_effects(shrunk=shrunk))
        return control_scale(library, controls, terms=terms, effect=effect, sd=sd)

    reported = true = scale_of(shrunk=True)
    if not reported.from_controls:
        record.note("These controls do not separate, so effects stay in fold-change units.", LISTS)
    elif training.mixture is not None:
        with suppress(InputError):  # a few noisy estimates can have the wrong sign
            if (unshrunk := scale_of(shrunk=False)).from_controls:
                true = replace(reported, unit=max(reported.unit, unshrunk.unit))
    if reported.unit < MOST_SHRUNK * true.unit:
        record.note("Most of these controls are too uncertain to call, so -1 is their unshrunk median.", LISTS[:1])
        return true, true
    return reported, true


def _of_reference(reference: Results, places: np.ndarray, means: np.ndarray, record: Record) -> tuple[Scale, Scale]:
    """A reference of a line or two shrinks its controls so much that more lines would put them far below -1."""
    reported, of_threshold = reference.scale, Scale(**reference.record["threshold_scale"])
    positive = (places >= 0) & reference.array("genes/positive_control")[places]
    if reported.from_controls and positive.any():
        growth = -float(reported.apply(np.median(means[positive])))
        if growth > LOOSE_REFERENCE:
            reported = replace(reported, unit=reported.unit * growth)
            record.note(
                f"With the new screens, this reference's positive controls lie {growth:.1f} times as deep, so the "
                "scale is set by them anew. Fit all screens together to compare their effects.",
                [reference.path.parent.name],
            )
    return reported, replace(of_threshold, unit=max(reported.unit, of_threshold.unit))
