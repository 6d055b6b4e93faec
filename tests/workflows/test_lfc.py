import io

import numpy as np
import pandas as pd
import pytest

import torchdemeter as td
from torchdemeter.assays.counts.abundance import log_cpm, represented
from torchdemeter.assays.counts.replicates import correlations, gini
from torchdemeter.cli.main import main


def sheet(text):
    return pd.read_csv(io.StringIO(text.replace(" ", "\n")))


def counts_of(names, size=200, depth=300, seed=0):
    rng = np.random.default_rng(seed)
    level = rng.lognormal(0, 0.5, size) * depth
    columns = {name: rng.poisson(level * rng.lognormal(0, 0.3, size)) for name in names.split()}
    return pd.DataFrame(columns, pd.Index([f"sh{i}" for i in range(size)], name="reagent"))


def cpm(counts):
    prior = 10 * counts.sum() / counts.sum().mean()
    return np.log2((counts + prior) / (counts.sum() + 2 * prior) * 1e6)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_log_cpm_is_edgers(shared, tmp_path):
    folder = shared / "data" / "screenbeam"
    rows = [f"T{day}_{replicate},line,{replicate},T{day}" for day in (0, 16) for replicate in "ABC"]
    (tmp_path / "sheet.csv").write_text("\n".join(["sample,cell_line,replicate,condition", *rows]))
    options = ["--samples", str(tmp_path / "sheet.csv"), "--out", str(tmp_path), "--log-cpm"]
    assert main(["lfc", str(folder / "NGS.example.tsv"), *options]) == 0
    found, edger = (
        pd.read_csv(path, index_col=0) for path in (tmp_path / "quality/log_cpm.csv", folder / "edger_NGS_logcpm.csv")
    )
    assert (found - edger).abs().to_numpy().max() < 1e-12


def test_shared_plasmid_is_collapsed_filtered_and_subtracted():
    counts = counts_of("p1 p2 p3 a1 a2 a3 b1", depth=200_000)
    counts.loc["sh0", ["p1", "p2"]] = 0
    rows = "p1,,1,pDNA, p2,,2,pDNA, p3,,3,pDNA, a1,A,1,end,pDNA a2,A,2,end,pDNA a3,A,3,end,pDNA b1,B,1,end,p3"
    matrix = td.lfc(counts, samples=sheet(f"sample,cell_line,replicate,condition,reference {rows}")).batches[""]
    logs = cpm(counts)
    plasmid = logs[["p1", "p2", "p3"]].median(axis=1)
    assert_same(matrix.A, (logs[["a1", "a2", "a3"]].median(axis=1) - plasmid).mask(counts.index == "sh0"))
    assert_same(matrix.B, logs.b1 - logs.p3)


@pytest.mark.parametrize("depth", [20, 100, 1000, 100_000])
def test_uncloned_hairpins_are_blank_and_cloned_ones_kept_at_any_depth(depth):
    counts, uncloned = counts_of("p a1 a2", size=1000, depth=depth), np.arange(1000) < 100
    counts[uncloned] = np.random.default_rng(1).poisson(0.002 * depth, (100, 3))  # reads that strayed
    counts.iloc[100:110, 1:] = 0  # lethal
    design = sheet("sample,cell_line,reference p,, a1,A,p a2,A,p")
    changes = td.lfc(counts, samples=design).batches[""].A.reindex(counts.index)
    assert changes[uncloned].isna().all()
    assert changes[~uncloned].notna().mean() > 0.99
    assert changes[100:110].median() < -1


def test_floor_is_the_papers_at_its_depth_and_spares_ordinary_hairpins_of_a_larger_library():
    for size, papers in ((98_000, True), (500_000, False)):
        reads = np.round(np.random.default_rng(0).lognormal(5.5, 0.9, size))
        level = log_cpm(reads[None])[0]
        assert np.array_equal(represented(reads, level), level >= 1 if papers else reads >= reads.mean() / 5)


def test_correlations_are_pandas_and_many_replicates_are_compared_with_some():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((120, 12)) < 0.4, np.nan, rng.normal(9, 1, (120, 12)))
    expected = pd.DataFrame(values.T).corr(min_periods=3).to_numpy(copy=True)
    np.fill_diagonal(expected, np.nan)
    assert_same(correlations(values[:50]), expected[:50, :50])
    assert_same(correlations(values), expected[:, ::3])


def test_day_zero_is_matched_by_line_and_replicate_and_conditions_stay_apart():
    rows = "s1,A,1,day0 s2,A,2,day0 a1,A,1,drug a2,A,2,drug a3,A,3,drug v,A,2,dmso t,B,1,day0 b,B,1,drug"
    counts = counts_of("s1 s2 a1 a2 a3 v t b")
    matrix, logs = (
        td.lfc(counts, samples=sheet(f"sample,cell_line,replicate,condition {rows}")).batches[""],
        cpm(counts),
    )
    assert list(matrix) == ["A_drug", "A_dmso", "B"]
    changes = [logs.a1 - logs.s1, logs.a2 - logs.s2, logs.a3 - (logs.s1 + logs.s2) / 2]
    assert_same(matrix.T, [np.median(changes, axis=0), logs.v - logs.s2, logs.b - logs.t])


def test_repeated_sequences_share_one_median_and_a_library_supplies_them():
    counts, design = counts_of("p a b", size=3), sheet("sample,cell_line,reference p,, a,A,p b,A,p")
    library = pd.DataFrame({"id": counts.index, "seq": ["ACG" * 7, "TTG" * 7, "acg" * 7], "gene": ["X", "", "Y"]})
    result, logs = td.lfc(counts, samples=design, library=library), cpm(counts)
    changes = logs[["a", "b"]].sub(logs.p, axis=0).to_numpy()
    assert_same(result.batches[""].A, [np.median(changes[[0, 2]]), np.median(changes[1])])
    assert result.targets.to_numpy().tolist() == [["ACG" * 7, "X"], ["ACG" * 7, "Y"], ["TTG" * 7, ""]]


def test_poor_plasmid_becomes_the_virtual_library_only_beside_good_ones():
    counts = counts_of("p q r a", depth=100_000) * [1, 2, 1, 1]
    counts["r"] //= 1000
    design = sheet("sample,cell_line,condition,reference p,,plasmid, q,,plasmid, r,,plasmid, a,A,end,r")
    good = counts[["p", "q"]]
    logs = cpm(counts.assign(r=(good / good.sum() * good.sum().mean()).mean(axis=1).round()))
    result = td.lfc(counts, samples=design)
    assert_same(result.batches[""].A, logs.a - logs.r)
    assert result.samples.reads.tolist() == counts.sum().tolist()
    assert_same(td.lfc(counts, samples=design, min_plasmid_reads=1e9).batches[""].A, cpm(counts).a - cpm(counts).r)


def test_plasmid_of_another_pool_is_not_replaced():
    counts = counts_of("p a q b", depth=400_000) // [1, 1, 10, 1]
    counts.iloc[:100, :2] = counts.iloc[100:, 2:] = 0
    matrix = td.lfc(counts, samples=sheet("sample,cell_line,reference p,, a,A,p q,, b,B,q")).batches[""]
    assert_same(matrix.B.dropna(), (cpm(counts).b - cpm(counts).q)[:100])


POOLED = "sample,cell_line,batch,condition,reference p,,{},plasmid, a,A,{},end,{ref} b,A,{},end,{ref}"


def pooled_counts(pools, hopping=0.0):
    """A plasmid of the whole library, and samples that each have one pool and ten controls. sh10 to sh14 are lethal."""
    counts, rng = counts_of("p a b", size=600, depth=1000), np.random.default_rng(1)
    members = {name: (np.arange(600) % pools == i) | (np.arange(600) < 10) for i, name in enumerate("ab")}
    counts.iloc[10:15, 1:] //= 200
    for name, own in members.items():
        counts[name] = np.where(own, counts[name], rng.poisson(hopping * counts[name]))
    return counts, members


@pytest.mark.parametrize("hopping", [0, 0.005])
@pytest.mark.parametrize(("pools", "batch", "reference"), [(2, "", "plasmid"), (2, "a", "p"), (3, "", "")])
def test_plasmid_of_all_pools_gives_what_each_pools_part_of_it_would(pools, batch, reference, hopping):
    counts, members = pooled_counts(pools, hopping)
    result = td.lfc(counts, samples=sheet(POOLED.format(batch, "a", "b", ref=reference)))
    for name, own in members.items():
        # Beside a pool that was not screened, nothing tells the lethal hairpins from that pool's.
        own = own & ((pools == 2) | ~counts.index.isin(counts.index[10:15]))
        logs = cpm(counts.loc[own, ["p", name]])
        assert_same(result.batches[name].A, logs[name] - logs.p)
    assert any("only their own hairpins" in note["what"] for note in result.record["notes"])


@pytest.mark.parametrize("kept", [0.1, 0.3, 0.4, 0.5])
def test_bottlenecks_are_not_taken_for_pools(kept):
    counts = counts_of("p a b", size=1000)
    counts[["a", "b"]] *= np.random.default_rng(0).random((1000, 2)) < kept
    logs = cpm(counts[["p", "a"]])
    assert_same(td.lfc(counts, samples=sheet(POOLED.format("", "a", "b", ref="p"))).batches["a"].A, logs.a - logs.p)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (POOLED.format("", "", "", ref="p"), "share a reference, but have reads of different pools"),
        (POOLED.format("a", "a", "b", ref="plasmid"), "row 3: .* serves several batches has one row, with a blank"),
        (POOLED.format("", "a", "b", ref="plasmid") + " q,,,plasmid,", "'q' is a reference of 'b', but has almost no"),
    ],
)
def test_pools_that_the_sheet_does_not_tell_apart_are_refused(rows, message):
    counts, members = pooled_counts(2)
    with pytest.raises(td.InputError, match=message):
        td.lfc(counts.assign(q=counts.p * (members["a"] & ~members["b"])), samples=sheet(rows))


def lfc_of_text(counts, spell, folder, **options):
    counts.map(spell).to_csv(folder / "counts.tsv", sep="\t")
    return td.lfc(folder / "counts.tsv", samples=sheet("sample,cell_line,reference p,, a,A,p"), **options).batches[""].A


@pytest.mark.parametrize("values", [None, "counts"])
@pytest.mark.parametrize(("least", "most"), [(1000, 9000), (1000, 90_000), (999_000, 2_000_000)])
@pytest.mark.parametrize("zero", [False, True])
def test_counts_whose_points_group_thousands_are_refused(least, most, zero, values, tmp_path):
    counts = counts_of("p a").apply(lambda _: np.random.default_rng(0).integers(least, most, 200))
    counts.iloc[5, 1] *= not zero
    with pytest.raises(td.InputError, match=r"counts.tsv, row \d+, column p: .* thousands separator"):
        lfc_of_text(counts, lambda count: f"{count:,}".replace(",", "."), tmp_path, values=values)


@pytest.mark.parametrize(("depth", "spelling"), [(300, "{:.3f}"), (30, "{:.2f}"), (30, "{:.4f}"), (3, "{:.3f}")])
def test_normalised_counts_keep_their_decimals(depth, spelling, tmp_path):
    counts = (counts_of("p a", depth=depth) * 0.73).clip(upper=999).round(2)
    logs = cpm(counts)
    found = lfc_of_text(counts, spelling.format, tmp_path, values="counts", min_reference=0)
    assert_same(found, (logs.a - logs.p)[found.index])


def test_intensities_with_three_decimals_are_read_once_they_are_declared(tmp_path):
    logs = np.log2(counts_of("p a")).round(3)
    with pytest.raises(td.InputError, match="--values log"):
        lfc_of_text(logs, "{:.3f}".format, tmp_path)
    assert_same(lfc_of_text(logs, "{:.3f}".format, tmp_path, values="log"), logs.a - logs.p)
    assert_same(lfc_of_text(logs, str, tmp_path), logs.a - logs.p)


def test_intensities_with_no_day_zero_use_the_mean_of_all_lines():
    logs = np.log2(counts_of("s1 a1 a2 t1 b1 c1 u"))
    logs.loc["sh0", "t1"] = np.nan
    rows = "s1,A,1,t0, a1,A,1,t2,t0 a2,A,2,t2,t0 t1,B,1,t0, b1,B,1,t2,t0 c1,C,1,t2,t0 u,D,1,t0,"
    design = sheet(f"sample,cell_line,replicate,condition,reference {rows}")
    mean = logs[["s1", "t1", "u"]].mean(axis=1)
    expected = [(logs.a1 - logs.s1 + logs.a2 - mean) / 2, logs.b1 - logs.t1.fillna(mean), logs.c1 - mean]
    assert_same(td.lfc(logs, samples=design).batches[""].T, expected)
    filtered = td.lfc(logs, samples=design, min_reference=8).batches[""]
    assert set(filtered.C.dropna().index) == set(logs.index[mean >= 8])


def test_batches_are_processed_apart_and_read_back_as_screens(tmp_path):
    counts = counts_of("p a q b c")
    counts.loc[:"sh49", ["q", "b", "c"]] = 0
    rows = "p,,x/1,plasmid a,A,x/1,end q,,y,plasmid b,A,y,end c,NCI/ADR-RES,y,end"
    design = sheet(f"sample,cell_line,batch,condition {rows}")
    table = counts.assign(Gene=[f"G{i // 4}" for i in range(200)], notes="text")
    result = td.lfc(table, samples=design, out=tmp_path)
    logs = cpm(counts[["q", "b", "c"]])
    assert_same(result.batches["y"].A, (logs.b - logs.q)[50:])
    files = sorted(tmp_path.glob("*.csv"))
    assert [file.name for file in files] == ["lfc_x_1.csv", "lfc_y.csv"]
    screens = td.read_screens(files, targets=tmp_path / "library/targets.csv", sequences="none")
    assert screens.digest == td.read_screens(result.batches, targets=result.targets, sequences="none").digest
    with pytest.raises(td.InputError, match="--overwrite"):
        td.lfc(table, samples=design[:2], out=tmp_path)
    (tmp_path / "lfc_mine.csv").touch()
    td.lfc(table, samples=design[:2], out=tmp_path, overwrite=True)
    assert sorted(file.name for file in tmp_path.glob("*.csv")) == ["lfc_mine.csv", "lfc_x_1.csv"]


def test_order_of_rows_and_columns_does_not_matter():
    counts, design = counts_of("p q a b c"), sheet("sample,cell_line,reference p,, q,, a,A,p;q b,A,q c,C,p")
    first = td.lfc(counts, samples=design).batches[""]
    second = td.lfc(counts.iloc[::-1, ::-1].rename(columns=str.upper), samples=design[::-1]).batches[""]
    pd.testing.assert_frame_equal(first, second, check_like=True)


@pytest.mark.parametrize("start", ["p,pDNA,plasmid,none,NA", "p,-,plasmid,-,0.0", "p,NA,plasmid,NA,FALSE"])
def test_plasmids_row_may_be_filled_in_with_words_for_nothing(start, tmp_path):
    counts = counts_of("p a")
    (tmp_path / "s.csv").write_text(f"sample,line,treatment,reference,exclude,tube\n{start},0\na,A,end,plasmid,,9\n")
    result = td.lfc(counts, samples=tmp_path / "s.csv")
    assert_same(result.batches[""].A, cpm(counts).a - cpm(counts).p)
    assert [note["items"] for note in result.record["notes"]] == [["tube"]]


@pytest.mark.parametrize("header", ["Construct Barcode\tConstruct IDs", "Row Barcode\tRow Barcode IDs"])
def test_poolq_table_keeps_its_sequences(header, tmp_path):
    (tmp_path / "counts.txt").write_text(f"{header}\tp\ta\n{'ACG' * 7}\tsh1\t50\t9\n{'TTG' * 7}\tsh2\t40\t70\n")
    result = td.lfc(tmp_path / "counts.txt", samples=sheet("sample,reference p, a,p"))
    assert list(result.batches[""].index) == ["ACG" * 7, "TTG" * 7]


def test_row_of_totals_is_not_a_reagent():
    counts, design = counts_of("p a"), sheet("sample,reference p, a,p")
    with_totals = pd.concat([counts, counts.sum().to_frame("Total").T])
    pd.testing.assert_frame_equal(*(td.lfc(table, samples=design).batches[""] for table in (counts, with_totals)))


def test_genes_that_a_spreadsheet_or_a_slip_changed_are_noted():
    counts = counts_of("p a", size=4).assign(gene=["KRAS", "Kras", "1-Mar", "TP53"])
    notes = td.lfc(counts, samples=sheet("sample,reference p, a,p")).record["notes"]
    assert [note["items"] for note in notes] == [["1-Mar"], ["KRAS", "Kras"]]


def test_quality_tables_agree_with_their_definitions():
    counts = counts_of("s1 s2 a1 a2 a3")
    counts.loc[:"sh9", "a1"] = 0
    rows = "s1,A,1,T0 s2,A,2,T0 a1,A,1,T9 a2,A,2,T9 a3,A,2,T9"
    result, logs = td.lfc(counts, samples=sheet(f"sample,cell_line,replicate,condition {rows}")), cpm(counts)
    agreement = np.corrcoef([logs.a1 - logs.s1, logs.a2 - logs.s2, logs.a3 - logs.s2])
    sample, values = result.samples.set_index("sample").loc["a1"], counts.a1.to_numpy()
    assert (sample.reference, sample.reads, sample.zeros, sample.zero_share) == ("s1", values.sum(), 10, 0.05)
    assert sample.gini == pytest.approx(np.abs(values[:, None] - values).mean() / 2 / values.mean())
    assert sample.replicate_correlation == pytest.approx(agreement[0, 1:].mean())
    assert result.screens.min_correlation[0] == pytest.approx(agreement.min())
    assert result.screens.mrc[0] == pytest.approx(min(logs.s1.corr(logs.s2), logs.iloc[:, 2:].corr().min().min()))
    assert (gini(np.ones(4)), gini(np.array([0, 0, 0, 1]))) == (0, 0.75)


@pytest.mark.parametrize("swap", [(), ("A1", "B2"), ("p", "C0")])
def test_swapped_samples_are_found_and_no_others(swap):
    rng, names = np.random.default_rng(4), [f"{line}{replicate}" for line in "ABCD" for replicate in range(3)]
    counts = counts_of(" ".join(["p", *names]), size=2000)
    shared = rng.lognormal(0, 0.5, 2000)
    for line in "ABCD":
        effect = shared * rng.lognormal(0, 0.4, 2000)
        counts = counts.assign(**{name: (counts[name] * effect).round() for name in names if name[0] == line})
    design = sheet("sample,cell_line,replicate,reference p,,, " + " ".join(f"{n},{n[0]},{n[1]},p" for n in names))
    swaps = td.lfc(counts.rename(columns=dict(zip(swap, swap[::-1], strict=True))), samples=design).swaps
    assert set(swaps["sample"]) <= set(swap)
    assert set(swap[:1]) <= set(swaps["sample"])


def test_all_problems_are_listed_with_their_rows_and_nothing_is_written(tmp_path):
    counts = counts_of("p a b c d").assign(d=0).rename(index={"sh5": "sh4"})
    counts.iloc[2, 1] = -3
    design = sheet("sample,cell_line,reference p,, a,A,p b,B,nobody gone,C,p a,D,p ,E,p d,F,p")
    with pytest.raises(td.InputError, match=r"^7 problems") as refusal:
        td.lfc(counts, samples=design, out=tmp_path / "out")
    for message in (
        "row 3, column a: -3 is negative",
        "row 6: the reagent 'sh4' is repeated from row 5",
        "column d: every value is zero",
        "row 3: the reference 'nobody'",
        "row 4: the sample 'gone' is not a column",
        "row 5: the sample 'a' is repeated",
        "row 6 has no sample name",
    ):
        refusal.match(message)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("sample p a", "no sample has a reference"),
        ("sample,reference p, a,p b,", "row 3: 'b' has no reference"),
        ("sample,reference,exclude p,,yes a,p,", "row 2: the reference of 'a' is excluded"),
        ("sample,reference p,a a,p", "no plasmid or day 0"),
        ("sample,reference,batch p,, a,p,x b,p,", "row 3: 'b' has no batch"),
        ("sample,reference,batch p,, a,p,x/1 b,p,x:1", "share a file name"),
        ("sample,reference,cell_line p,, a,p,HeLa b,p,Hela", "row 3: the cell_line 'Hela' is nearly the 'HeLa'"),
        ("sample,reference,condition p,, a,p,drug b,p,drug.", "row 3: the condition 'drug.' is nearly"),
        ("sample,reference,cell_line p,, a,p,A b,p,", "row 3: 'b' has no cell line"),
        ("sample,reference,cell_line p,, a,p,Gene", "row 2: .* column of labels"),
        ("sample,condition,cell_line p,day0,A a,end,A b,end,B", "row 3: the reference 'day0' of 'b'"),
        ("sample,reference p, few,p", "row 2: 'few' has only 3 reads for 200"),
        ("sample,reference p, scaled,p", "--values"),
    ],
)
def test_unusable_design_is_refused(rows, message, tmp_path):
    counts = counts_of("p a b").assign(few=[1] * 3 + [0] * 197, scaled=lambda table: table.a * 1.37)
    with pytest.raises(td.InputError, match=message):
        td.lfc(counts, samples=sheet(rows), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_any_sheet_is_used_or_refused_but_never_crashes():
    rng, counts, n_used = np.random.default_rng(5), counts_of("a b c d e", size=60), 0
    choices = {
        "cell_line": ["A", "A", "A", "B", ""],
        "batch": ["x", "x", "y"],
        "replicate": ["1", "2", ""],
        "condition": ["plasmid", "t0", "end", "end", ""],
        "reference": ["a", "a", "a", "a;b", "t0", "c", ""],
        "exclude": ["", "", "", "", "yes"],
    }
    for trial in range(200):
        columns = {name: rng.choice(words, 5) for name, words in choices.items() if rng.random() < 0.7}
        try:
            result = td.lfc(
                np.log2(counts) if trial % 2 else counts, samples=pd.DataFrame({"sample": list(counts), **columns})
            )
        except td.InputError:
            continue
        n_used += 1
        assert all(np.isfinite(matrix.to_numpy()).all() for matrix in result.batches.values())
    assert n_used > 20


@pytest.mark.parametrize("line", ["RT112", "UMUC3"])
def test_fit_of_evers_counts_finds_the_known_essential_genes(shared, line):
    path = shared / "data" / "evers2016" / f"{line}.csv"
    rows = " ".join(f"B{i},{line},{i},day0 A{i},{line},{i},end" for i in (1, 2, 3))
    changes = td.lfc(path, samples=sheet(f"sample,cell_line,replicate,condition {rows}"))
    with td.fit(changes.batches, targets=changes.targets) as run:
        effect = run.gene_effect.loc[line]
    essential = pd.read_csv(path).groupby("gene")["class"].first()[effect.index] == "decreasing"
    auc = (effect[essential].to_numpy()[:, None] < effect[~essential].to_numpy()).mean()
    print(f"{line}: AUC {auc:.4f}")
    assert auc >= 0.97
