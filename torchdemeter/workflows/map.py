"""From a library's sequences to the targets file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from torchdemeter.errors import InputError
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.outputs import Output
from torchdemeter.io.problems import Problems
from torchdemeter.io.records import Record, some
from torchdemeter.io.streams import check_file
from torchdemeter.io.tables import Source
from torchdemeter.library.mapping import QUERY_LENGTH, find_targets, queries_of
from torchdemeter.library.seeds import DEFAULT_KIND, KINDS, SequenceKind
from torchdemeter.library.targets import MAX_GENES_PER_HAIRPIN
from torchdemeter.library.transcripts import MAX_BYTES, Transcript, read_transcript_genes, read_transcripts
from torchdemeter.library.vendor_sheet import LibrarySheet, read_library_sheet
from torchdemeter.workflows.options import command

_KIND_CHOICES = ", ".join(f"{name} ({kind.meaning})" for name, kind in KINDS.items())


@command
def map_hairpins(
    library: Source,
    *,
    transcripts: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    genes: Source | None = None,
    sequences: SequenceKind | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Find each hairpin's genes in RefSeq or Ensembl transcripts.

    Args:
        library: The reagents' sequences, with their ids if it has them.
        transcripts: RefSeq, Ensembl or GENCODE files, as FASTA or GenBank text, plain or gzipped.
        genes: A table of transcript and Gene ID, for files whose headers do not name the gene.
        sequences: What they are. Whole oligos, and sense strands of 19 to 21 bases, need no value.
        out: Where to write the targets file.
        overwrite: Replace what is already there.

    Returns:
        The targets table: each hairpin with every gene that has its 19-mer in a transcript. A hairpin with no target
        has one row with a blank gene. `attrs["notes"]` says what was left out.
    """
    files = [Path(file) for file in ([transcripts] if isinstance(transcripts, str | os.PathLike) else transcripts)]
    output = None if out is None else Output.of_file(out, overwrite=overwrite, inputs=[library, genes, *files])
    record, problems, kind = Record(), Problems(), sequences or DEFAULT_KIND
    for file in files:
        with problems.gathering():
            check_file(file, MAX_BYTES)
    with problems.gathering():
        gene_of = {} if genes is None else read_transcript_genes(genes, record)
    with problems.gathering():
        sheet = read_library_sheet(library, record, KINDS[kind].query_start + QUERY_LENGTH)
        kind = sequences or sheet.kind or kind
        if sequences is None and (length := sheet.rows.sequence.str.len().median()) > max(KINDS[kind].lengths):
            problems.append(f"{sheet.source} has sequences of {length:g} bases. Set --sequences to {_KIND_CHOICES}.")
    problems.refuse()
    hairpins = sheet.rows.drop_duplicates("reagent")
    hairpins = hairpins.assign(query=queries_of(hairpins.sequence, kind))
    pairs = find_targets(hairpins["query"], _named_transcripts(files, gene_of, record, problems), record)
    problems.refuse()
    targets = _targets_table(sheet, hairpins, pairs, record)
    if output:
        with output.writing() as staging:
            write_csv(staging / output.names[0], targets, index=False)
    targets.attrs["notes"] = record.notes
    return targets


def _named_transcripts(
    files: list[Path], genes: dict[str, tuple[str, str]], record: Record, problems: Problems
) -> Iterator[Transcript]:
    for file in files:
        n_named, unnamed = 0, []
        with problems.gathering():
            for transcript in read_transcripts(file, genes):
                if transcript.gene:
                    n_named += 1
                    yield transcript
                else:
                    unnamed.append(transcript.name)
            if len(unnamed) > n_named:
                raise InputError(
                    f"{file} does not say which gene these transcripts belong to: {some(unnamed)}. "
                    "Give RefSeq, Ensembl or GENCODE files as published, or each transcript's gene with --genes."
                )
        record.note(f"Transcripts of {file} that name no gene are not searched.", unnamed)


def _targets_table(sheet: LibrarySheet, hairpins: pd.DataFrame, pairs: pd.DataFrame, record: Record) -> pd.DataFrame:
    if pairs.empty:
        raise InputError(
            f"No hairpin of {sheet.source} is in any transcript. Check the species, and the strand: "
            "antisense sequences need --sequences guide."
        )
    rows = hairpins.drop(columns="gene").merge(pairs, on="query", how="left").fillna("")
    n_genes = rows.reagent.value_counts(sort=False)
    record.note("Hairpins that match no transcript have no gene.", rows.reagent[rows.gene == ""])
    record.note(
        f"Hairpins with more than {MAX_GENES_PER_HAIRPIN} genes are listed, and will be dropped by a fit.",
        n_genes.index[n_genes > MAX_GENES_PER_HAIRPIN],
    )
    headers = {"sequence": "Barcode Sequence", "symbol": "Gene Symbol", "gene": "Gene ID", "reagent": "Reagent"}
    if rows.reagent.equals(rows.sequence):
        del headers["reagent"]
    return rows[list(headers)].rename(columns=headers)
