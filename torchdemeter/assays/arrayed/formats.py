"""The tables that describe an arrayed screen."""

from dataclasses import replace

from torchdemeter.io.schemas import Column, TableFormat


def _optional(name: str, meaning: str, *aliases: str) -> Column:
    return Column(name, "text", meaning, required=False, aliases=aliases)


def _required(column: Column) -> Column:
    return replace(column, required=True)


_PLATE = _optional(
    "plate",
    "The plate's name or number.",
    "plate id",
    "plate name",
    "plate number",
    "plate no",
    "library plate",
    "barcode",
    "plate barcode",
)
_WELL = _optional("well", "Such as A1 or A01, up to AF48.", "well id", "well name", "well position", "position")
_POSITION = (
    _WELL,
    _optional("row", "With `column`, in place of `well`: a letter or a number.", "well row"),
    _optional("column", "With `row`, in place of `well`.", "col", "well column"),
)
_REAGENT = _optional(
    "reagent",
    "The reagent's id. Blank or NA for an empty well.",
    "reagent id",
    "siRNA",
    "siRNA id",
    "dsRNA",
    "shRNA",
    "HFAID",
    "catalog number",
    "compound",
    "id",
)
_GENE = _optional(
    "gene",
    "The reagent's target.",
    "gene symbol",
    "symbol",
    "gene name",
    "gene id",
    "Entrez id",
    "Ensembl",
    "Ensembl id",
    "Ensemble",
    "target",
)
_ROLE = _optional(
    "role",
    "sample, positive, negative or empty; anything else is another control.",
    "content",
    "well type",
    "type",
    "control",
    "control type",
)
_SEQUENCE = _optional(
    "sequence",
    "The siRNA's sense strand, or a pool's, joined by + or ;.",
    "sequences",
    "sense sequence",
    "sense strand",
    "siRNA sequence",
    "sense siRNA sequence",
    "target sequence",
)
_CONTENTS = _REAGENT, _GENE, _ROLE, _SEQUENCE
_FLAG = _optional(
    "flag", "Anything but blank, no, false, 0, ok or the like leaves the well out.", "flagged", "exclude", "excluded"
)
_SAMPLE = _optional("sample", "The sample's name in the design.", "sample id", "sample name")
_TREATMENT = _optional("treatment", "The condition, such as treated or untreated.", "condition")
_FACTORS = (
    _optional("assay", "A nuisance factor: the run that the sample was part of."),
    _optional("replicate", "A nuisance factor, as `assay`.", "rep"),
    _optional("batch", "A nuisance factor."),
)
_CHANNEL = _optional("channel", "cellHTS2's channel, which is taken for the condition.")
FACTORS = tuple(column.name for column in _FACTORS)

DESIGN = TableFormat(
    "plates-design",
    "One row for each sample; or, with `plate`, for each physical plate, whose name is in `sample`.",
    (
        replace(_SAMPLE, required=True, aliases=(*_SAMPLE.aliases, "barcode", "plate barcode", "filename")),
        _TREATMENT,
        *_FACTORS,
        Column("offset", "float", "Taken off the sample's values, in place of the controls' estimate.", required=False),
        replace(
            _PLATE, meaning="The plate in the map that this physical plate is a copy of.", aliases=_PLATE.aliases[:-2]
        ),
    ),
    keeps_others=True,  # one of them may hold the conditions
)
MATRIX = TableFormat(
    "plates-matrix",
    "Reagents by samples.",
    (_required(_REAGENT), _GENE, _ROLE, _SEQUENCE),
    "a normalised log value for each sample",
)
WIDE = TableFormat(
    "plates-wide",
    "One row for each well of the library.",
    (*_POSITION, _PLATE, *_CONTENTS, _FLAG),
    "a reading for each sample",
)
LONG = TableFormat(
    "plates-long",
    "One row for each reading. Without a design, its own treatment and nuisance columns tell the samples apart.",
    (
        Column(
            "value",
            "float",
            "The reading.",
            aliases=(
                "signal",
                "readout",
                "reading",
                "intensity",
                "luminescence",
                "fluorescence",
                "absorbance",
                "viability",
                "measurement",
                "raw value",
                "raw",
            ),
        ),
        _PLATE,
        *_POSITION,
        _SAMPLE,
        _TREATMENT,
        *_FACTORS,
        *_CONTENTS,
        _FLAG,
    ),
    keeps_others=True,  # one of them may hold the conditions
)
PLATE_LIST = TableFormat(
    "plates-list",
    "One row for each file of readings, as in cellHTS2's Platelist.txt.",
    (
        Column("filename", "text", "Relative to this list.", aliases=("file",)),
        _required(_PLATE),
        _optional("read", "The read, grid or column to take from this file, in place of --value."),
        _SAMPLE,
        _TREATMENT,
        _CHANNEL,
        *_FACTORS,
    ),
    keeps_others=True,  # one of them may hold the conditions
)
PLATE_FILE = TableFormat(
    "plates-file",
    "One plate's readings. cellHTS2's files have no header, and the plate's name first. One grid does as well.",
    (_required(_WELL), LONG.columns[0]),
    headerless=("name", "well", "value"),
)
MAP = TableFormat(
    "plates-map", "What each well holds. Without `plate`, it applies to every plate.", (_PLATE, *_POSITION, *_CONTENTS)
)
CONFIGURATION = TableFormat(
    "plates-configuration",
    "cellHTS2's Plateconf.txt. Later rows overrule earlier ones.",
    (
        Column("plate", "text", "A number, a regular expression, or * for all."),
        Column("well", "text", "A regular expression over names such as A01, or * for all."),
        _required(_ROLE),
    ),
)
FLAGS = TableFormat(
    "plates-flags",
    "Wells to leave out, as in cellHTS2's Screenlog.txt.",
    (
        _PLATE,
        _required(_WELL),
        replace(_SAMPLE, meaning="A sample or a replicate. Blank for all.", aliases=("replicate",)),
        _CHANNEL,
    ),
)
