import codecs
import gzip
import hashlib
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchdemeter.errors import InputError
from torchdemeter.io import headers, rows, sheets, text
from torchdemeter.io.csv_output import write_csv
from torchdemeter.io.schemas import Column, TableFormat
from torchdemeter.io.tables import read_table


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, stored in files.items():
            archive.writestr(name, stored)
    return content.getvalue()


MATRIX = TableFormat("matrix", "", (Column("id", "text", ""), Column("Description", "text", "", False)), "values")
SHEET = TableFormat(
    "sheet",
    "",
    (
        Column("sample", "text", ""),
        Column("cell_line", "text", "", aliases=("CCLE name",)),
        Column("replicate", "integer", "", required=False),
        Column("dose", "float", "", required=False),
        Column("exclude", "flag", "", required=False),
    ),
)
LIST = TableFormat("list", "", (Column("gene", "text", "", required=False),))
CLEAN = ",A549,697\n1017,-1.5,0.25\nNA,NA,2\nTP53é,0.125,-3e-2\n"
TABS = CLEAN.replace(",", "\t")
GCT = "#1.2\n3\t2\nName\tDescription\tA549\t697\n1017\ta\t-1.5\t.25\nNA\tb\t\t2\nTP53é\tc\t0.125\t-0.03\n"
VALUES = [[-1.5, np.nan, 0.125], [0.25, 2, -0.03]]
SAVED = {
    "clean": CLEAN,
    "tabs": TABS,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": ',A549,697\n1017,"-1,5","0,25"\nNA,,2\nTP53é,"0,125","-0,03"\n',
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": TABS.encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Screen 4\n\n" + CLEAN,
    "padded title": "Screen 4,,\n,,\n" + CLEAN,
    "comments": "# one, two, three\n" + CLEAN + "# the end\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "R's short header": CLEAN[1:],
    "named first column": "hairpin" + CLEAN,
    "last separator": CLEAN.replace("\n", ",\n"),
    "last separator below the header": "x" + CLEAN.replace("\n", ",\n").replace("697,", "697"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "row numbers": ",id,A549,697\n0,1017,-1.5,0.25\n1,NA,NA,2\n2,TP53é,0.125,-3e-2\n",
    "labels last": "A549,697,\n-1.5,0.25,1017x\nNA,2,NA\n0.125,-3e-2,TP53é\n",
    "named labels last": "A549,697,Hairpin\n-1.5,0.25,1017x\nNA,2,NA\n0.125,-3e-2,TP53é\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "wide digits": CLEAN.replace("1017", "\uff11\uff10\uff11\uff17"),
    "spaces": CLEAN.replace(",", " , "),
    "typeset minus": CLEAN.replace("-1.5", "\u22121.5"),
    "other blanks": CLEAN.replace("NA,NA", "NA,#N/A"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped({"a/": "", "a/table.csv": CLEAN, "__MACOSX/a/._table.csv": "\0"}),
    "GCT 1.2": GCT,
    "GCT 1.3": GCT.replace("#1.2\n3\t2", "#1.3\n3\t2\t1\t1")
    .replace("Description", "x")
    .replace("697\n", "697\nday\tna\tx\ty\n"),
}


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, layout=MATRIX):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, layout)

    return save_and_read


def assert_clean(table):
    assert [label.removesuffix("x") for label in table.columns["id"]] == ["1017", "NA", "TP53é"]
    assert list(table.cell_names) == ["A549", "697"]
    np.testing.assert_array_equal(table.cells, VALUES)


def workbook(path, **pages):
    book = openpyxl.Workbook()
    for title, page in pages.items():
        sheet = book.create_sheet(title)
        for row in page:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("block_bytes", [256, 1 << 20])
@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(read, monkeypatch, way, block_bytes):
    monkeypatch.setattr(sheets, "BLOCK_BYTES", block_bytes)
    assert_clean(read(SAVED[way]))


def test_workbook_gives_the_clean_table_from_its_one_sheet_with_a_table(tmp_path):
    page = [["Title"], [], [None, "A549", 697], [1017.0, -1.5, "0.25"], ["NA", None, 2], ["TP53é", 0.125, -0.03]]
    assert_clean(read_table(workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=page), MATRIX))
    with pytest.raises(InputError, match=r"several sheets \(one, two\)"):
        read_table(workbook(tmp_path / "b.xlsx", one=page, two=page), MATRIX)


@pytest.mark.parametrize(("encoding", "named"), [("utf-8", ""), ("cp1252", "Windows-1252"), ("utf-16", "UTF-16")])
def test_file_that_is_not_utf8_gets_a_note(read, caplog, encoding, named):
    assert_clean(read(CLEAN.encode(encoding)))
    assert f"not UTF-8, and is read as {named}" in caplog.text if named else not caplog.text


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")), st.sampled_from(["utf-8", "utf-16"]))
def test_any_unicode_text_reads_back_the_same(tmp_path_factory, content, encoding):
    (path := tmp_path_factory.getbasetemp() / "text").write_bytes(content.encode(encoding))
    assert "".join(text.read_text(path, 1 << 20, 0, 7)) == content


def test_encoding_is_judged_by_the_start_and_later_misfits_are_refused(read, monkeypatch):
    monkeypatch.setattr(text, "JUDGED_BYTES", CLEAN.index("é") + 1)
    assert_clean(read(CLEAN))
    with pytest.raises(InputError, match=r"row 4.* is not in UTF-8"):
        read(CLEAN.encode("cp1252"))


def test_data_frame_gives_the_clean_table_with_labels_in_its_index_or_first_column():
    frame = pd.DataFrame(np.transpose(VALUES), index=[1017, "NA", "TP53é"], columns=["A549", 697])
    for same in (frame, frame.reset_index(), frame.astype("Float64"), frame.astype(str)):
        assert_clean(read_table(same, MATRIX))
    assert read_table(frame, MATRIX).sha256 != read_table(frame + 1, MATRIX).sha256


def test_column_of_measurements_is_never_taken_for_the_labels(read):
    frame = pd.DataFrame({"A549": VALUES[0], "697": VALUES[1], "Hairpin": ["1017", "NA", "TP53é"]})
    assert_clean(read_table(frame, MATRIX))
    assert list(read("clone,Description,A\n104305.158,x,1\n2.369,y,2\n1017.5,z,3\n").columns["id"])[1] == "2.369"


def test_three_decimals_are_not_taken_for_thousands(read):
    assert read(",A,B\n" + "x,1.234,12.500\n" * 9).cells[1, 0] == 12.5
    assert read(";A;B\n" + "x;1.234;985\n" * 900 + "y;0.125;1\n").cells[0, 0] == 1.234


def test_ids_of_a_float_column_have_no_decimal_point():
    assert list(read_table(pd.DataFrame({"Gene": [1017, None, 7]}), LIST).columns["gene"]) == ["1017", "", "7"]


@pytest.mark.parametrize(
    "text", [",A\nx,1.5\ny,2\n", "A\nx,1.5\ny,2\n", "Title\n,A\nx,1.5\ny,2\n", "T\nA\nx;1,5\ny;2\n"]
)
def test_matrix_may_have_one_column(read, text):
    table = read(text)
    assert (list(table.cell_names), table.cells.tolist()) == (["A"], [[1.5, 2]])


def test_named_columns_match_in_any_case_and_order_and_take_their_kind(read):
    text = 'Plan;;\nNotes;EXCLUDE;CCLE Name;Sample;replicate;Dose\n"a\nb";yes;NA;007;1;0,5\n;;697;s2;2\n'
    table = read(text, SHEET)
    np.testing.assert_equal(
        {name: column.tolist() for name, column in table.columns.items()},
        {
            "sample": ["007", "s2"],
            "cell_line": ["NA", "697"],
            "replicate": [1, 2],
            "dose": [0.5, np.nan],
            "exclude": [1, 0],
        },
    )
    assert table.rows.tolist() == [3, 4]
    assert table.sha256 == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    "text",
    [
        "A\nB\n",
        "```\nA\nB\n```",
        "sep=,\nA\nB",
        "GENE\r\r\nA\r\r\nB",
        "A,\nB,\n",
        '"","x"\n"1","A"\n"2","B"\n',
        "n\tgene\n1\tA\n2\tB",
    ],
)
def test_list_needs_no_header(read, text):
    assert list(read(text, LIST).columns["gene"]) == ["A", "B"]


def test_rows_keep_their_numbers_and_quoted_line_ends_across_blocks(read, monkeypatch):
    monkeypatch.setattr(sheets, "BLOCK_BYTES", 64)
    table = read("sample,cell line,notes\r\n" + "".join(f's{i},c,"a\r\nb\r\nc"\r\n\r\n' for i in range(50)), SHEET)
    assert list(table.columns["sample"]) == [f"s{i}" for i in range(50)]
    assert table.rows.tolist() == list(range(2, 102, 2))


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        ("", MATRIX, "no rows"),
        (",A,B\n", MATRIX, "header but no rows"),
        ("x,1.5,2.5\ny,1.5,2.5\n", MATRIX, "needs a header row"),
        ("id A B\nx 1 2\n", MATRIX, "commas, tabs or semicolons"),
        (",A,A\nx,1,2\n", MATRIX, r"'A' is repeated \(columns 2 and 3\)"),
        (",A,,B\nx,1,2,3\n", MATRIX, "row 2: column 3 has a value but no name"),
        ("id,A\nx,1,2\ny,1,2\n", MATRIX, "column 3 has a value but no name"),
        ("T\n,A,B\nx,1,2\n\ny,1,failed\n", MATRIX, "row 5, column B: 'failed' is not a number"),
        (",A,B\nx,1,2\nz,1,2\ny,1", MATRIX, "row 4 has 2 cells where the header has 3"),
        (",A,B\nx,1,2\nz,1,2\ny,1,2,3", MATRIX, "row 4 has 4 cells"),
        (',A,B\nx,1,2\ny,1,"2\nz,1,2\n', MATRIX, "row 3: a quotation mark is never closed"),
        (',A,B\nx,1,2\n"y,1,2\nz",1,2\n', MATRIX, "runs over several lines"),
        (";A;B\nx;1,234;12\n", MATRIX, "decimal comma or a thousands separator"),
        (";A;B\n" + "x;1.234;12.500\n" * 4, MATRIX, "row 2, column A: '1.234' may have a thousands separator"),
        (",A,B\n" + "x,1.234,985\n" * 8, MATRIX, "may have a thousands separator"),
        (";A;B\nx;1,5;1.5\n", MATRIX, "other cells have a decimal point"),
        (CLEAN.encode().replace(b"TP53", b"\x81"), MATRIX, "not text in UTF-8"),
        (b"\xd0\xcf\x11\xe0\0\0", MATRIX, "not a text table"),
        (b"PK\x03\x04 and no more", MATRIX, "damaged zip file or .xlsx"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), MATRIX, "zip of 2 files"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], MATRIX, "cut-off gzip"),
        (GCT.replace("3\t2", "4\t2"), MATRIX, "3 rows of values, and its row 2 states 4"),
        (GCT.replace("3\t2", "3\t5"), MATRIX, "size that row 2 states"),
        ("sample,tissue\na,b\n", SHEET, "'sample' and 'cell_line'"),
        ("sample,cell_line,replicate\na,b,1.5\n", SHEET, "column replicate: '1.5' is not a whole number"),
        ("sample,cell_line,exclude\na,b,maybe\n", SHEET, "'maybe' is not yes or no"),
        ("a,b\nc,d\n", LIST, "a single column"),
    ],
)
def test_unusable_table_is_refused_with_its_file_and_cause(read, content, layout, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read(content, layout)


def test_what_is_not_a_table_is_refused(tmp_path):
    for source, message in ((tmp_path, "not a file"), (tmp_path / "x", "no such file"), (np.ones(3), "not ndarray")):
        with pytest.raises(InputError, match=message):
            read_table(source, MATRIX)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(sheets, "MAX_BYTES"), (rows, "MAX_ROWS"), (rows, "MAX_CELLS"), (headers, "MAX_COLUMNS")],
)
def test_table_past_a_limit_is_refused(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="limit"):
        read(CLEAN)


def test_bombs_are_refused(read, tmp_path):
    with pytest.raises(InputError, match="row longer than the limit"):
        read(b"1" * (9 << 20))
    with pytest.raises(InputError, match="100 times its size"):
        read(gzip.compress(b",A\n") + gzip.compress((b"x" * 4000 + b",1\n") * 250) * 2000)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(8 << 20))
    with pytest.raises(InputError, match="100 times its size"):
        read_table(tmp_path / "bomb.xlsx", MATRIX)


LABELS = st.text('ab1 ,;"=@-é', min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(LABELS, st.floats(width=32), st.floats(width=32)), min_size=1, max_size=6))
def test_written_table_reads_back_the_same(tmp_path_factory, table):
    frame = pd.DataFrame(table, columns=["id", "=A", "B"]).set_index("id").astype(np.float32)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_csv(path, frame)
    again = read_table(path, MATRIX, dtype=np.float32)
    assert (list(again.columns["id"]), list(again.cell_names)) == (list(frame.index), ["=A", "B"])
    np.testing.assert_array_equal(again.cells.T, frame)


def test_mangled_file_gives_a_consistent_table_or_an_input_error(read, tmp_path):
    rng = np.random.default_rng(0)
    originals = [text.encode() if isinstance(text, str) else text for text in SAVED.values()]
    originals += [b"sample,cell_line,replicate,exclude\na,b,1,x\nc,d,2,\n", b"gene\nA\nB\n"] * 5
    originals.append(workbook(tmp_path / "a.xlsx", data=[[None, "A"], ["x", 1.5]]).read_bytes())
    pieces = [b"", *(bytes([byte]) for byte in b',;\t"\n\r#.-e1 \0\xff'), b"\xef\xbb\xbf", b"nan(", b'""']
    accepted = 0
    for _ in range(1500):
        content = bytearray(originals[rng.integers(len(originals))])
        for _ in range(rng.integers(1, 5)):
            start = rng.integers(len(content) + 1)
            content[start : start + rng.choice([0, 0, 1, 3, 40])] = pieces[rng.integers(len(pieces))]
        try:
            table = read(bytes(content), (MATRIX, MATRIX, SHEET, LIST)[rng.integers(4)])
        except InputError as refusal:
            assert "table.csv" in str(refusal)
        else:
            accepted += 1
            assert table.cells.shape == (len(table.cell_names), len(table.rows))
            assert {len(column) for column in table.columns.values()} == {len(table.rows)}
    assert accepted > 100
