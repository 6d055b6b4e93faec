"""`fit_demeter2`: the flags of the original DEMETER2."""

import logging
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence

from torchdemeter.cli.declarations import meanings
from torchdemeter.cli.exits import exit_status
from torchdemeter.cli.printing import show_notes
from torchdemeter.models.demeter.presets import Precisions
from torchdemeter.results.original_flags import PRECISION_FLAGS

_SOLVER = "the solver here stops by itself"
# Each flag with no meaning here: whether it takes a value, and why it is ignored.
IGNORED = {
    "maxiter": (True, _SOLVER),
    "edward_iters": (True, _SOLVER),
    "print_freq": (True, "progress is shown once an epoch"),
    "float_precision": (True, "the fit uses single precision, and sums its loss in double"),
    "no_edward": (False, "the second stage is quick, so its means and SDs are always written"),
    "zscore": (False, "it has none in the original either"),
    "mean_sub": (False, "it has none in the original either"),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="fit_demeter2",
        description="Fit DEMETER2 from the original's flags, and write the original's files.",
        epilog=f"Accepted and ignored: {', '.join(f'--{flag}' for flag in IGNORED)}.",
    )
    add = parser.add_argument
    add("--model_dir", required=True, metavar="DIR", help="where the files are written")
    add("--data_files", "--data_file", required=True, metavar="FILE", help="paths, under the header data_file_paths")
    add("--sh_targets", required=True, metavar="FILE", help="the table of hairpins and their genes")
    add("--pos_cons", metavar="FILE", help="essential genes")
    add("--neg_cons", metavar="FILE", help="non-essential genes")
    add("--xv_frac", type=float, default=0.0, metavar="X", help="the share of values to hold out, for R2")
    add("--gene_xv_frac", type=float, default=0.0, metavar="X", help="the share of controls to hold out, for SSMD")
    add("--max_genes", type=int, metavar="N", help="fit this many genes, chosen at random")
    add("--max_CLs", dest="max_lines", type=int, metavar="N", help="fit this many cell lines, chosen at random")
    add("--random_seed", dest="seed", type=int, default=0, metavar="N")
    add("--save_perf_only", action="store_true", help="of the original's files, write only other_info.json")
    add("--max_alt_iters", dest="rounds", type=int, metavar="N", help="the most rounds of the first stage")
    add("--ML_gene_slope", dest="signal_from_likelihood", action="store_true", help="fit screen signal to all genes")
    add("--no_shRNA_effs", dest="fit_efficacies", action="store_false", help="hold efficacies at 1")
    add("--fit_noise", dest="first_stage_noise", action="store_true", help="fit the noise in the first stage too")
    for term, flag in PRECISION_FLAGS.items():
        usual = getattr(Precisions, term)
        add(f"--{flag}", type=float, default=usual, metavar="X", help=f"prior precision of {term} (default {usual})")
    for flag, (has_value, _) in IGNORED.items():
        add(f"--{flag}", action="store" if has_value else "store_true", help=SUPPRESS)
    add("--preset", choices=("paper", "default"), default="paper", help="default: torchdemeter's own, better model")
    of_fit = meanings("fit")
    add("--sequences", metavar="KIND", help=of_fit["sequences"])
    add("--device", metavar="auto|cpu|cuda", help=of_fit["device"])
    add("--overwrite", action="store_true", help="replace another fit's files")
    arguments = parser.parse_args(argv)
    return exit_status("fit_demeter2", lambda: run(arguments))


def run(arguments: Namespace) -> None:
    from torchdemeter.workflows.fit_demeter2 import fit_as_original

    options = vars(arguments)
    for flag, (_, reason) in IGNORED.items():
        if options.pop(flag):
            logging.getLogger("torchdemeter").info("Note: --%s has no effect: %s.", flag, reason)
    precisions = {term: options.pop(flag) for term, flag in PRECISION_FLAGS.items()}
    with fit_as_original(precisions=precisions, **options) as result:
        show_notes(result.record["notes"])
    print(f"Results are in {arguments.model_dir}")
