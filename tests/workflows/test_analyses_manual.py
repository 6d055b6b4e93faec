"""Runs the examples of docs/analyses.md."""

from pathlib import Path

import numpy as np
import pandas as pd

import torchdemeter as td
from tests.manual import run_examples
from tests.results.made_up import MadeUp


def test_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, lines = np.random.default_rng(0), [f"LINE{number:02}" for number in range(1, 31)]
    made = td.simulate("tiny", genes=40, lines=30, out=".")
    genes = {gene: (f"MED{number}", [1, 1, 1]) for number, gene in enumerate(made.gene_effect.columns)}
    run = MadeUp(lines=lines, genes=genes).write(tmp_path / "run")
    td.export(run, format="depmap", out=".")
    Path("gene_effect.csv").rename("scores.csv")
    Path("gene_effect_sd.csv").rename("sd.csv")
    ids, labels = (
        [f"ACH-{number:06}" for number in range(30)],
        [f"{name} ({gene})" for gene, (name, _) in genes.items()],
    )
    models = {"ModelID": ids, "CCLEName": lines, "OncotreeLineage": ["Lung", "Skin"] * 15}
    pd.DataFrame(models).to_csv("Model.csv", index=False)
    for name in ("expression", "cn", "damaging", "hotspot", "CRISPRGeneEffect"):
        pd.DataFrame(rng.poisson(0.5, (30, 40)), ids, labels).to_csv(f"{name}.csv")
    for name in ("paralogs", "interactions"):
        Path(f"{name}.csv").write_text("MED1,MED2\nMED3,MED4\n")
    for name, listed in (("essential", labels[5:20]), ("nonessential", labels[20:])):
        Path(f"{name}.csv").write_text("\n".join(listed))

    run_examples("analyses.md")

    assert pd.read_csv("quality/measures.csv").method.tolist() == ["scores", "gene_average", "rsa"]
    assert pd.read_csv("markers/associations.csv").kind.nunique() == 4
    assert Path("med14.pdf").exists()
    of_export = pd.read_csv("med14/partners.csv").set_index("partner").correlation
    of_run = td.codependency(run, "MED14", top=39, preset="paper").partners.set_index("partner").correlation
    np.testing.assert_allclose(of_export, of_run[of_export.index], atol=1e-5)
