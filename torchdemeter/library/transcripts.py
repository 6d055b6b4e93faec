"""Transcripts and their genes, from RefSeq, Ensembl, GENCODE or FlyBase files."""

import re
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

from torchdemeter.errors import InputError
from torchdemeter.io.records import Record
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import Source, read_table
from torchdemeter.io.text import read_text
from torchdemeter.library.gene_labels import gene_ids
from torchdemeter.library.targets import ID_HEADERS, SYMBOL_HEADERS

MAX_BYTES = 64 << 30
MAX_RECORD_BYTES = 16 << 20
EXPANSION_ALLOWANCE = 16 << 20
BLOCK_BYTES = 1 << 20

Placement = Literal["primary", "unknown", "alternate"]  # on the assembly itself, or on a haplotype or patch

TRANSCRIPT_GENES = TableFormat(
    "transcript_genes",
    "The gene of each transcript, for files whose headers do not give it.",
    (
        Column(
            "transcript",
            "text",
            "The first word of its header, with or without the version.",
            aliases=("transcript id", "transcript stable id", "accession", "RNA_nucleotide_accession.version"),
        ),
        Column("Gene ID", "text", "The gene's label.", aliases=(*ID_HEADERS, "gene stable id", "gene", "symbol")),
        Column("Gene Symbol", "text", "The gene's symbol.", required=False, aliases=SYMBOL_HEADERS),
    ),
)

_VALUE = r'[:=]"?([^\s\]",;|]+)'
_GENCODE = re.compile(r"ENS\w+[^|\s]*\|(ENS[^|\s]+)\|(?:[^|\s]*\|){3}([^|\s]+)")
_ID = re.compile(rf"\b(?:GeneID|gene_id){_VALUE}")
_GENE = re.compile(rf"\bgene{_VALUE}")
_SYMBOL = re.compile(rf"\b(?:gene_symbol|gene_name){_VALUE}|^\S+ (\S+) \[organism=")
# The last word in brackets before any variant's description: a gene's name may have others. In the fly's titles it
# follows the variant's letter, where a name may also end in brackets.
_REFSEQ_SYMBOL = re.compile(
    r"[NX][MR]_(?:\S+ Drosophila .*, transcript variant \w+|(?:(?!, transcript variant).)*) \((\S+)\)(?:,|$)"
)
_FLYBASE = re.compile(r"FBtr\d+ .*?\bname=([^;\s]+)-R[A-Z]+;.*?\bparent=(FBgn\d+)")
_REGION = re.compile(r"\S+ \S+ \w+:[^\s:]+:([^\s:]+):\d+:\d+")
# The Genome Reference Consortium's haplotypes and patches, as Ensembl has named them for human, mouse and zebrafish.
_ALTERNATE = re.compile(r"CHR_.*|(HS|MM)CHR.*|[HM]G\d.*|ALT_CTG.*|.*_PATCH")
_ENSEMBL_VERSION = re.compile(r"^(ENS\w+)\.\d+(_\w+)?$")
_LAYOUT = string.whitespace.encode() + string.digits.encode()
_AS_DNA = bytes.maketrans(b"Uu", b"TT")


@dataclass(frozen=True)
class Transcript:
    name: str
    gene: str  # "" if the file does not say
    symbol: str
    sequence: str
    placement: Placement = "primary"


def read_transcript_genes(source: Source, record: Record) -> dict[str, tuple[str, str]]:
    """Each transcript's gene id and symbol, by its name without a version."""
    table = read_table(source, TRANSCRIPT_GENES)
    record.read(table.source, "transcript_genes", table.sha256)
    ids = gene_ids(table.columns["Gene ID"])
    genes = zip(ids, table.columns.get("Gene Symbol", ids), strict=True)
    return dict(zip(map(_unversioned, table.columns["transcript"]), genes, strict=True))


def read_transcripts(path: Path, genes: Mapping[str, tuple[str, str]]) -> Iterator[Transcript]:
    """Read FASTA or GenBank text, plain or gzipped. `genes` comes before what the headers say."""
    blocks = (text.encode() for text in read_text(path, MAX_BYTES, EXPANSION_ALLOWANCE, BLOCK_BYTES))
    first = next(blocks, b"").lstrip()
    if not first.startswith((b">", b"LOCUS ")):
        raise InputError(f"{path} is neither FASTA nor GenBank text. Give a file of RefSeq or Ensembl transcripts.")
    mark, parts = (b">", _fasta_parts) if first.startswith(b">") else (b"LOCUS ", _genbank_parts)
    for text in _records(chain([first.removeprefix(mark)], blocks), b"\n" + mark, path):
        header, sequence = parts(text)
        name = re.split(r"[\s|]", header, maxsplit=1)[0]
        if sequence is None:
            raise InputError(f"{path}: the record {name[:40]!r} is cut off. Copy the file again.")
        bases = sequence.translate(_AS_DNA, _LAYOUT)
        if bases.translate(None, b"ACGTNRYKMSWBDHVXacgtnrykmswbdhvx-"):
            raise InputError(f"{path}: the record {name[:40]!r} is not DNA or RNA. Give transcripts' sequences.")
        gene, symbol = genes.get(_unversioned(name)) or gene_of(header)
        yield Transcript(name, gene, symbol or gene, bases.decode(), _placement(header))


def gene_of(header: str) -> tuple[str, str]:
    """The gene's id and symbol. The symbol stands for an id that is not given."""
    if found := _GENCODE.match(header):
        gene, symbol = found.groups()
    elif found := _FLYBASE.match(header):
        symbol, gene = found.groups()
    else:
        number, named, symbol, bracketed = (
            found[found.lastindex or 0] if found else ""
            for found in (*(tag.search(header) for tag in (_ID, _GENE, _SYMBOL)), _REFSEQ_SYMBOL.match(header))
        )
        gene = number or named or symbol or bracketed
        symbol = symbol or named or bracketed
    return _ENSEMBL_VERSION.sub(r"\1", gene), _ENSEMBL_VERSION.sub(r"\1", symbol)


def _placement(header: str) -> Placement:
    """Only Ensembl's ids differ between the copies of a gene, and GENCODE's headers do not say which is which."""
    if not header.startswith("ENS"):
        return "primary"
    found = _REGION.match(header)
    return "unknown" if not found else "alternate" if _ALTERNATE.fullmatch(found[1]) else "primary"


def _records(blocks: Iterator[bytes], separator: bytes, path: Path) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        *whole, rest = (rest + block).split(separator)
        yield from whole
        if len(rest) > MAX_RECORD_BYTES:
            raise InputError(
                f"{path} has a record longer than the limit of {MAX_RECORD_BYTES >> 20} MiB. "
                "Give transcripts, not a genome."
            )
    yield rest


def _fasta_parts(text: bytes) -> tuple[str, bytes | None]:
    header, _, sequence = text.partition(b"\n")
    return " ".join(header.decode()[:10_000].split()), sequence


def _genbank_parts(text: bytes) -> tuple[str, bytes | None]:
    """A record as a FASTA header would describe it: its name, then its first gene feature."""
    notes, _, rest = text.partition(b"\nORIGIN")
    sequence, end, _ = rest.partition(b"\n")[2].partition(b"//")
    feature = notes.partition(b"\n     gene  ")[2]
    qualifiers = (re.search(pattern, feature) for pattern in (rb'/gene="[^"\n]*"', rb"GeneID:\d+"))
    words = [*notes.split(maxsplit=1)[:1], *(found[0] for found in qualifiers if found)]
    return b" ".join(words).decode(), sequence if end else None


def _unversioned(name: str) -> str:
    return re.sub(r"^([NX][MR]_\d+|ENS\w+)\.\d+$", r"\1", name)
