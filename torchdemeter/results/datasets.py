"""What `results.h5` holds."""

from torchdemeter.io.schemas import Dataset, Hdf5Format
from torchdemeter.library.pools import SEQUENCES_MEANING, WINDOWS_MEANING

HIT_FDR = 0.1  # a line depends on a gene, or the gene is a hit there, at this FDR or under

# Tiles of 32 KiB, so that neither a line nor a gene costs much more to read than itself.
CHUNK = (16, 512)

# What each labelled axis is called in DataFrames, and by xarray.
INDEX_NAMES = {"genes": "gene", "seeds": "seed", "hairpins": "hairpin", "lines": "cell_line", "batches": "batch"}

_GENES, _SEEDS, _HAIRPINS, _LINES = ("genes",), ("seeds",), ("hairpins",), ("lines",)
_BY_GENE, _BY_SEED = ("lines", "genes"), ("lines", "seeds")
_SCREENS, _OFFSETS = ("batches", "lines"), ("batches", "hairpins")

GENE_MATRICES = (
    Dataset("gene_effect", "float", _BY_GENE, "Posterior mean effect of knockdown, on the reported scale."),
    Dataset("gene_effect_sd", "float", _BY_GENE, "Its posterior SD, on the reported scale."),
    Dataset("dependency_probability", "float", _BY_GENE, "Probability that the effect is below the threshold."),
    Dataset(
        "dependency_fdr",
        "float",
        _BY_GENE,
        "Bayesian FDR, within the line, of calls down to this gene; 1 - probability where that is over 0.5.",
    ),
    Dataset("unshrunk_effect", "float", _BY_GENE, "The estimate without the gene's prior, on the reported scale."),
    Dataset("unshrunk_se", "float", _BY_GENE, "Its standard error, on the reported scale."),
)

MATRICES = (
    *GENE_MATRICES,
    Dataset("seed_effect", "float", _BY_SEED, "Posterior mean effect of the seed."),
    Dataset("seed_effect_sd", "float", _BY_SEED, "Its posterior SD."),
    Dataset("further_effect", "float", ("lines", "further"), "Posterior mean of a further effect.", required=False),
    Dataset("further_effect_sd", "float", ("lines", "further"), "Its posterior SD.", required=False),
    Dataset("first_stage_gene_effect", "float", _BY_GENE, "The paper's point estimate.", required=False),
    Dataset("first_stage_seed_effect", "float", _BY_SEED, "The paper's point estimate.", required=False),
)

TERMS = (
    Dataset("genes/mean_effect", "float", _GENES, "The part of the gene's effect that all lines share."),
    Dataset("genes/mean_effect_sd", "float", _GENES, "Its posterior SD."),
    Dataset("genes/spread", "float", _GENES, "Learned prior SD of the effect between lines.", required=False),
    Dataset(
        "genes/lone_hairpin_probability",
        "float",
        _GENES,
        "That one hairpin's other target explains the gene.",
        required=False,
    ),
    Dataset("seeds/mean_effect", "float", _SEEDS, "The part of the seed's effect that all lines share."),
    Dataset("seeds/mean_effect_sd", "float", _SEEDS, "Its posterior SD."),
    Dataset("seeds/spread", "float", _SEEDS, "Learned prior SD of the effect between lines.", required=False),
    Dataset("further/mean_effect", "float", ("further",), "The part that all lines share.", required=False),
    Dataset("further/mean_effect_sd", "float", ("further",), "Its posterior SD.", required=False),
    Dataset("further/spread", "float", ("further",), "Prior SD of the effect between lines.", required=False),
    Dataset("hairpins/gene_efficacy", "float", _HAIRPINS, "Share of its genes' effects that it shows, 0 to 1."),
    Dataset("hairpins/seed_efficacy", "float", _HAIRPINS, "Share of its seeds' effects that it shows, 0 to 1."),
    Dataset("hairpins/off_target", "float", _HAIRPINS, "Off-target effect that the seeds do not explain."),
    Dataset("hairpins/off_target_sd", "float", _HAIRPINS, "Its posterior SD."),
    Dataset("hairpins/noise_factor", "float", _HAIRPINS, "Multiplies a screen's noise variance.", required=False),
    Dataset("hairpins/unfitted_variance", "float", _HAIRPINS, "Adds to noise if few lines have it.", required=False),
    Dataset("lines/screen_signal", "float", _LINES, "Multiplies the line's gene effects."),
    Dataset(
        "lines/signal_floored", "flag", _LINES, "1 where screen signal x scale is under 0.1: the screen has failed."
    ),
    Dataset("screens/scale", "float", _SCREENS, "Multiplies all effects. NaN where the batch lacks the line."),
    Dataset("screens/offset", "float", _SCREENS, "Added to every hairpin of the screen."),
    Dataset("screens/offset_sd", "float", _SCREENS, "Its posterior SD."),
    Dataset("screens/noise_variance", "float", _SCREENS, "Variance of the screen's noise."),
    Dataset("hairpin_offsets/mean", "float", _OFFSETS, "Added in every line. NaN where the batch lacks the hairpin."),
    Dataset("hairpin_offsets/sd", "float", _OFFSETS, "Its posterior SD."),
    Dataset("first_stage/off_target", "float", _HAIRPINS, "The paper's point estimate.", required=False),
    Dataset("first_stage/screen_offset", "float", _SCREENS, "The paper's point estimate.", required=False),
    Dataset("first_stage/hairpin_offset", "float", _OFFSETS, "The paper's point estimate.", required=False),
)

_ANNOTATIONS = (
    Dataset("genes/id", "text", _GENES, "Gene ID. A family of genes with the same hairpins is `a&b`."),
    Dataset("genes/symbol", "text", _GENES, "Gene symbol; the id where none was given."),
    Dataset("genes/average_effect", "float", _GENES, "Mean of gene_effect over lines, weighted by 1 / SD^2."),
    Dataset("genes/n_lines", "integer", _GENES, "Lines in which the effect is not blank."),
    Dataset("genes/n_dependent", "integer", _GENES, "Lines with dependency_fdr <= 0.1. Format 1: probability > 0.5."),
    Dataset("genes/n_hairpins", "integer", _GENES, "Hairpins that target the gene."),
    Dataset("genes/positive_control", "flag", _GENES, "1 for a positive control."),
    Dataset("genes/negative_control", "flag", _GENES, "1 for a negative control."),
    Dataset("genes/filtered", "flag", _GENES, "1 where the gene is poorly measured."),
    Dataset("genes/filter_reason", "text", _GENES, "The first filter that the gene fails; otherwise empty."),
    Dataset("seeds/id", "text", _SEEDS, "The seed's 7 bases, on the sense strand."),
    Dataset("seeds/n_hairpins", "integer", _SEEDS, "Hairpins that carry the seed."),
    Dataset("hairpins/id", "text", _HAIRPINS, "The hairpin's sequence or id."),
    Dataset("hairpins/sequence", "text", _HAIRPINS, SEQUENCES_MEANING, required=False),
    Dataset("hairpins/n_genes", "integer", _HAIRPINS, "Genes that the hairpin targets."),
    Dataset("lines/id", "text", _LINES, "The cell line's name."),
    Dataset("batches/id", "text", ("batches",), "The batch's name."),
    Dataset("library/targets", "integer", ("pairs", "sides"), "A hairpin and a gene that it targets, from 0."),
    Dataset("library/windows", "integer", ("hairpins", "windows"), WINDOWS_MEANING),
    Dataset("library/sequence_kind", "text", (), "The kind of sequence, which places the seeds."),
    Dataset("scale/shift", "float", (), "Reported effect = (effect in fold-change units - shift) / unit."),
    Dataset("scale/unit", "float", (), "Reported SD = SD in fold-change units / unit."),
    Dataset("scale/from_controls", "flag", (), "1 on the control scale; 0 in fold-change units."),
    Dataset("record", "text", (), "JSON: version, settings, input hashes, what was dropped or merged, training."),
)

# Format 1 has none of these. Batches are numbered from 0, in the order of batches/id.
_MEASURED = (
    Dataset("measured/*/lines", "integer", ("*lines",), "The batch's cell lines, as increasing indices from 0."),
    Dataset("measured/*/hairpins", "integer", ("*hairpins",), "Its hairpins, likewise."),
    Dataset("measured/*/values", "float", ("*lines", "*hairpins"), "The log2 fold changes that were fitted."),
)
_SCALES = tuple(
    Dataset(name, "text", (axis,), f"A copy of {axis}/id, as an HDF5 dimension scale.", required=False)
    for axis, name in INDEX_NAMES.items()
)
_CELL_LINES = (
    Dataset("cell_lines/columns", "text", ("columns",), "The headers of the table of --cell-lines.", required=False),
    Dataset("cell_lines/values", "text", ("lines", "columns"), "Its cells; empty is blank.", required=False),
)
_MODULE = (
    Dataset("priors/*", "float", ("moments", "*components"), "A term's prior: a mixture's weights, means and SDs."),
    Dataset("further/id", "text", ("further",), "The label of an effect of a further incidence.", required=False),
    Dataset("further/name", "text", ("further",), "The name of that incidence.", required=False),
    Dataset("library/further", "integer", ("entries", "sides"), "A hairpin and a further effect.", required=False),
    Dataset("library/further_weights", "float", ("entries",), "The weight of each such pair.", required=False),
    Dataset("subclass/*/values", "float", ("*values",), "A parameter or buffer that a subclass added, row by row."),
    Dataset("subclass/*/shape", "integer", ("*axes",), "Its shape."),
    Dataset("subclass/*/type", "text", (), "Its torch dtype."),
)

RESULTS = Hdf5Format(
    name="torchdemeter-results",
    version=2,
    meaning=(
        "The results of a fit. NaN is a blank. Effects are in log2 fold-change units, except those on the reported "
        "scale, where the median negative control is 0 and the median positive control -1 if the fit had controls."
    ),
    datasets=(*MATRICES, *_ANNOTATIONS, *TERMS, *_MEASURED, *_MODULE, *_SCALES, *_CELL_LINES),
)
