"""`fit`, and what reads its runs. A fit takes a GPU if there is one."""

from collections.abc import Iterator
from pathlib import Path

import torchdemeter as td
from scripts.benchmarks.cases import Case, Size


def cases(folder: Path, size: Size) -> Iterator[Case]:
    yield Case("--help", "--help")
    yield Case("fit --help", "fit --help")
    yield Case("demo", "demo --overwrite", "td.demo(overwrite=True)")
    for shape in ("single", "few", "combined", "achilles") if size == "large" else ("tiny", "medium"):
        gene, line = _write_inputs(folder, shape)
        for preset in ("default", "paper") if shape in ("tiny", "medium", "achilles") else ("default",):
            options = {kind: f"{shape}-{kind}.csv" for kind in ("positive", "negative")}
            options |= {"preset": preset, "out": f"{shape}-{preset}"}
            flags = " ".join(f"--{name} {value}" for name, value in options.items())
            python = f"td.fit('{shape}.h5', overwrite=True, **{options!r})"
            yield Case(f"fit: {shape}, {preset}", f"fit {shape}.h5 {flags} --overwrite", python)

    run = f"{shape}-default"
    yield Case(
        f"fit --reference: one line on {shape}",
        f"fit new.csv --targets targets.csv --reference {run} --out new --overwrite",
        f"td.fit('new.csv', targets='targets.csv', reference='{run}')",
    )
    yield Case(
        f"merge: {shape} and one line",
        f"merge {run} new --out release --overwrite",
        f"td.merge(['{run}', 'new'], out='release', overwrite=True)",
    )
    for reading in (f"gene('{gene}')", "gene_effect", "hits", f"predict(['{line}'])", "save('copy', overwrite=True)"):
        yield Case(f"load: {shape}, {reading.partition('(')[0]}", python=f"td.load('{run}').{reading}")
    for form in ("demeter2", "depmap", "h5ad"):
        python = f"td.export('{run}', format='{form}', out='{form}', overwrite=True)"
        yield Case(f"export: {shape}, {form}", f"export {run} --format {form} --out {form} --overwrite", python)
    yield Case(f"simulate: {shape}", f"simulate {shape} --out made --overwrite", f"td.simulate('{shape}')")


def _write_inputs(folder: Path, shape: str) -> tuple[str, str]:
    """Returns the name of a gene and of a cell line."""
    made = td.simulate(shape)
    td.pack(made.fold_changes, targets=made.targets, out=folder / f"{shape}.h5")
    for kind in ("positive", "negative"):
        (folder / f"{shape}-{kind}.csv").write_text("\n".join(getattr(made, kind)))
    made.fold_changes["lfc_1"].iloc[:, 0].rename("NEW").to_csv(folder / "new.csv")
    made.targets.to_csv(folder / "targets.csv", index=False)
    return made.positive[0], made.gene_effect.index[0]
