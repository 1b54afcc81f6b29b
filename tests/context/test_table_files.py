"""Table files, as other programs write them."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow

from notebook_chat.context import child_process
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.errors import ChatError
from notebook_chat.prompt.excerpts import excerpt

SALES = pd.DataFrame(
    {
        "price": 1000 + np.arange(60) / 2,
        "region": ["north"] * 45 + ["south"] * 15,
        "password": ["abc", "Tr0ub4dor-3", "4711"] * 20,
    }
)
GRID = [["Sales, 2024"], ["Exported:", "today"], [], list(SALES), *SALES.values.tolist()]
GRID.insert(30, [])
TOLD = [
    "A table of 60 rows and 3 columns",
    "- 'price' has range 1000 to 1029.5, mean 1014.75",
    "- 'region' has 2 distinct values: north (45), south (15)",
    "- 'password' has secret values",
]


def xlsx(path):
    book = openpyxl.Workbook()
    for row in GRID:
        book.active.append(row)
    book.save(path)


def xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sales")
    for y, row in enumerate(GRID):
        for x, cell in enumerate(row):
            sheet.write(y + 2, x + 1, cell)
    book.save(path)


def german(path):
    rows = SALES.assign(
        price=[f"{p:_.2f}".replace(".", ",").replace("_", ".") for p in SALES.price]
    )
    text = "Umsatz, 2024;;\n;;\n" + rows.to_csv(sep=";", index=False).replace("\n", "\n\n", 9)
    Path(path).write_text(text, "utf-8-sig", newline="\r\n")


WRITERS = {
    "pandas.csv": lambda path: SALES.to_csv(path, index=False),
    "german.csv": german,
    "commas.CSV": lambda path: SALES.to_csv(path, index=False, decimal=","),
    "utf16.tsv": lambda path: SALES.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "text.xls": lambda path: SALES.to_csv(path, index=False, sep="\t"),
    "openpyxl.xlsx": xlsx,
    "xlwt.xls": xls,
    "odfpy.ods": lambda path: SALES.to_excel(path, index=False, startrow=2),
    "pandas.parquet": SALES.to_parquet,
    "polars.parquet": lambda path: pl.from_pandas(SALES).write_parquet(path),
}


@pytest.fixture
def read(ask):
    def read(name):
        (attachment,), notes = ask(f"@{name}")
        return attachment.text, notes

    return read


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_tells_the_same_and_masks_secrets(read, name):
    WRITERS[name](name)
    text, _ = read(name)
    assert [line for line in text.splitlines() if line in TOLD] == TOLD
    assert not re.search("abc|Tr0ub|4711", text)
    assert re.search(r"1\.?015[.,]5", text)  # a row in the middle


def test_a_small_csv_goes_as_it_is(read):
    Path("a.csv").write_text(text := 'Title\n\na;b\n1,5;"x"\n')
    assert read("a.csv") == (text, [])


def test_sheets_are_told_one_by_one(read):
    with pd.ExcelWriter("a.xlsx") as book:
        SALES.to_excel(book, sheet_name="Sales", index=False)
        SALES.head(1).to_excel(book, sheet_name="Small", index=False)
        pd.DataFrame().to_excel(book, sheet_name="Blank")
    text, _ = read("a.xlsx")
    assert text.startswith("Sheet 'Sales':\nA table of 60 rows")
    assert "Sheet 'Small':\nprice,region,password\n1000,north,[masked: password]\n" in text
    assert "Sheet 'Blank':\n(empty)" in text


@pytest.mark.parametrize(
    ("top", "row", "columns"),
    [
        ("", "{n},2", "'column 1': number, 'column 2': number"),
        (",a\n", "{n},2", "'column 1': number, 'a': number"),
        ("zip,day\n", "0{n},2024-01-02", "'zip': text, 'day': date"),
        ("remark\nwell, well\n", "fine {n}", "'remark': text"),
        ("a|b\n?|x\n", "{n}|x", "'a': number, 'b': text"),
        ("user,login\nname,password\n", "u{n},abc", "'user': text, 'password': text"),
    ],
)
def test_headers_and_types(read, top, row, columns):
    Path("a.csv").write_text(top + "".join(row.format(n=n) + "\n" for n in range(30)))
    text, _ = read("a.csv")
    assert f"\nColumns: {columns}\n" in text and "abc" not in text


def test_a_question_finds_its_row_and_the_counts_in_a_small_window(ask):
    names = [f"item{n}" for n in range(9000)]
    names[6000] = "zeppelin"
    pd.DataFrame({"name": names, "n": range(9000), "kind": "toy"}).to_csv("a.csv", index=False)
    (attachment,), _ = ask(prompt := "What is n for the zeppelin in @a.csv?")
    sent = excerpt(attachment, prompt, 1000, ModelFacts())
    assert "zeppelin,6000,toy" in sent and "toy (9,000)" in sent


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_large_csv_is_sampled_all_through(read, encoding, end):
    rows = np.arange(120_000)
    table = pd.DataFrame({"id": rows + 10**6, "y": np.where(rows < 90_000, "a", "b")})
    table = table.assign(password="Tr0ub4dor-3", remark="two\nlines, quoted")
    table.to_csv("a.csv", index=False, encoding=encoding, lineterminator=end)
    text, notes = read("a.csv")
    assert "A table of about 120,000 rows and 4 columns" in text
    assert float(re.search(r"a \(about ([\d.]+)%", text)[1]) == pytest.approx(75, abs=2)
    assert "\n1000000 | a | [masked" in text and "\n1119999 | b | [masked" in text
    assert "Statistics of a sample of" in text and "from a sample" in notes[0]
    assert "Tr0ub" not in text and len(text) < 3000


def test_a_large_parquet_file_is_sampled_and_has_its_recorded_range(read):
    rows = pl.int_range(21_000_000, dtype=pl.Int32, eager=True)
    pl.DataFrame({"y": rows // 7_000_000 + (rows == 5_123_456).cast(int) * 8}).write_parquet(
        "a.parquet", row_group_size=700_000
    )
    text, (note,) = read("a.parquet")
    assert "A table of 21,000,000 rows" in text and "Statistics of a sample" in text
    assert "range 0 to 8 in all rows" in text and "2 (about 33.3%)" in text
    assert "from a sample" in note


def far_corners(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)


def repeated_cells(path):
    book, table = OpenDocumentSpreadsheet(), Table(name="a")
    table.addElement(row := TableRow(numberrowsrepeated=1_000_000))
    row.addElement(TableCell(valuetype="float", value=1, numbercolumnsrepeated=16_000))
    book.spreadsheet.addElement(table)
    book.save(path)


def zip_bomb(path):
    xlsx(path)
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/worksheets/sheet2.xml", "w") as part,
    ):
        for _ in range(201):
            part.write(b" " * 1_000_000)


def encrypted(path):
    """OpenDocument marks encryption in its manifest."""
    SALES.to_excel("plain.ods")
    with zipfile.ZipFile("plain.ods") as plain, zipfile.ZipFile(path, "w") as archive:
        for name in plain.namelist():
            marked = b'content.xml"><manifest:encryption-data/></manifest:file-entry><x a="'
            data = plain.read(name)
            archive.writestr(name, data.replace(b"content.xml", marked) if "META" in name else data)


def cut_short(write):
    def cut(path):
        write(path)
        Path(path).write_bytes(Path(path).read_bytes()[:-900])

    return cut


def one_long_value(path):
    """A megabyte that is stored once, and that every row holds."""
    values = pa.DictionaryArray.from_arrays(np.zeros(100_000, "int32"), ["x" * 1_000_000])
    pq.write_table(pa.table({"s": values}), path)


REFUSED = {
    "swelling.parquet": (one_long_value, "1.5 GB of memory"),
    "sparse.xlsx": (far_corners, "GB of memory|Cell limit"),
    "repeated.ods": (repeated_cells, "GB of memory|Cell limit"),
    "bomb.xlsx": (zip_bomb, "unpacks to over the limit of 200 MB"),
    "locked.ods": (encrypted, "encrypted with a password"),
    "cut.xlsx": (cut_short(xlsx), "Zip"),
    "cut.parquet": (cut_short(SALES.to_parquet), "magic bytes not found"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(read, name):
    write, cause = REFUSED[name]
    write(name)
    with pytest.raises(
        ChatError, match=f"{name} (cannot be read as a table:|crashed its reader) .*(?:{cause})"
    ):
        read(name)


def test_a_slow_reader_is_ended(read, monkeypatch):
    monkeypatch.setattr(child_process, "MOST_SECONDS", 0.001)
    xlsx("a.xlsx")
    with pytest.raises(ChatError, match=r"over the limit of 0\.001 seconds"):
        read("a.xlsx")


def test_without_the_extra_a_workbook_names_the_install_line(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    xlsx("a.xlsx")
    with pytest.raises(ChatError, match=r"`documents`\.\nRun: %pip install python_calamine"):
        read("a.xlsx")


def test_a_csv_needs_no_data_library():
    SALES.to_csv("a.csv")
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['numpy', 'pandas', 'pyarrow']));"
        "from notebook_chat.context.mentions import Scope, attach;"
        "print(attach('@a.csv', Scope({}, None))[0][0].text)"
    )
    assert TOLD[2] in subprocess.check_output([sys.executable, "-c", code], text=True)
