import codecs
import csv
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipelines.tables import grids
from input_pipelines.tables.annotations import read_class_attributes
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.writing import to_csv
from keras_attr.errors import InputError
from tests.support import write_csv

CLEAN = "class,flies,share,diet\ncafé,1,0.125,fish\ngnu,0,0.5,grass\nhen,0,,seeds\n"
EXPECTED = {
    "café": {"flies": 1, "share": 0.125, "diet": "fish"},
    "gnu": {"flies": 0, "share": 0.5, "diet": "grass"},
    "hen": {"flies": 0, "share": None, "diet": "seeds"},
}
SAVED = {
    "clean": CLEAN,
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "excel's unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows code page": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.125", '"0,125"').replace("0.5", '"0,5"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "title": "My animals, by Ann\nExported,2024,,\n\n" + CLEAN,
    "title and another key": "Animals,,,\n" + CLEAN.replace("class", "Species"),
    "stray spaces": CLEAN.replace(",", " ,\u00a0 "),
    "yes and no": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",no,"),
    "true and false": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",FALSE,"),
    "y and n": CLEAN.replace(",1,", ",Y,").replace(",0,", ",N,"),
    "percentages": CLEAN.replace("0.125", "12.5%").replace("0.5", "50 %"),
    "not available": CLEAN.replace(",,", ",N/A,"),
    "columns moved": "diet,share,Class,flies\nfish,0.125,café,1\ngrass,.5,gnu,0\nseeds,,hen,0",
    "units": CLEAN.replace("0.125", "0.125 kg").replace("0.5", "0.5KG"),
    "currency": CLEAN.replace("0.125", "$0.125").replace("0.5", "$ 0.5"),
    "totals": CLEAN + "Total:,1,0.625,\nAverage,0.33,0.31,\n",
    "remarks": CLEAN.replace("diet", "diet,Remarks").replace("fish", 'fish,"1,5 checked"'),
    "a note of two lines": CLEAN.replace("diet", "diet,notes").replace("fish", 'fish,"a,\nb"'),
    "row numbers": "".join(f"{n or 'id'},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "saved index": "".join(
        f"{n - 1 if n else 'Unnamed: 0'},{line}\n" for n, line in enumerate(CLEAN.splitlines())
    ),
    "two files joined": CLEAN.replace("hen", "class,flies,share,diet\nhen"),
    "data frame index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
}


def read(tmp_path, content):
    path = tmp_path / "classes.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_class_attributes(path)


@pytest.mark.parametrize("way", SAVED)
def test_every_ordinary_way_of_saving_gives_the_clean_result(way, tmp_path):
    assert read(tmp_path, SAVED[way]) == EXPECTED


def test_a_workbook_gives_the_clean_result(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Animals"], [], ["class", "flies", "share", "diet"]):
        book.active.append(row)
    for name, row in EXPECTED.items():
        book.active.append([name, bool(row["flies"]), row["share"], row["diet"]])
    book.active["C4"].number_format = "0%"
    book.save(tmp_path / "classes.xlsx")
    assert read_class_attributes(tmp_path / "classes.xlsx") == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        'class,kg\na,"1,234.5"\nb,"2,000"',
        "class;kg\na;1.234,5\nb;2.000",
        "class;kg\na;1 234,5\nb;2 000",
    ],
)
def test_thousands_separators_are_read_where_the_table_settles_them(text, tmp_path):
    assert read(tmp_path, text) == {"a": {"kg": 1234.5}, "b": {"kg": 2000}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("gnu,0", "gnu,maybe"),
            "classes.csv, row 3, column 'flies': 'maybe' stands in",
        ),
        ('class,kg\na,"1,234"\nb,5', "row 2, column 'kg': is the comma in '1,234' a decimal mark"),
        (CLEAN + unicodedata.normalize("NFD", "CAFÉ,1,1,x"), "row 5: .* repeats 'café' in row 2"),
        (CLEAN + "yak,0,0.5,Grass", "'yak' has the same attributes as 'gnu'"),
        (
            "class,weight\na,4 kg\nb,90 g",
            "row 3, column 'weight': '90 g' is in another unit than '4 kg'",
        ),
        ('class,a,notes\nx,1,\nz,3,"big\nw,4,\nv,5,', "line 3: a quote .* is not closed"),
        ('class,a,notes\nx,1,"big\nw,4,\nv,5,"small"', "line 2: a quote .* is not closed"),
        ('class,a,notes\nx,1,"big\nw,4,\nv,5,12"', "line 2: a quote .* is not closed"),
        ("class,x\na,900\nb,1.2k\nc,5k", "row 3, column 'x': '1.2k' has a unit, and '900'"),
        ("class,x\na,4\nb,350\nc,120 t", "row 4, column 'x': '120 t' has a unit"),
        ("class,x\na,85%\nb,40\nc,12", "row 2, column 'x': '85%' has a unit"),
        ("class;x\na;4\nb;350\nc;2.300", "row 4, column 'x': is the point in '2.300' .* ambig"),
        ("class,x\na,2 4\nb,4\nc,6", "row 2, column 'x': '2 4' is ambiguous"),
        ('class,x\na,"2,4,6"\nb,4\nc,6', "row 2, column 'x': '2,4,6' is ambiguous"),
        ("class,x\na,01.02.2024\nb,4\nc,6", "row 2, column 'x': '01.02.2024'"),
        ("class,x\na,sea\nb,#REF!", "row 3, column 'x': #REF! is an error"),
        (CLEAN + "yak,,,", "'yak' has no attributes"),
        (CLEAN + ",1,1,x", "row 5: the class is empty"),
        (CLEAN + "yak,1,0,5,x", "row 5: column 5 has a value and no header"),
        (CLEAN.replace("share", "Flies"), "column 'flies' 2 times"),
        ("class,flies\n", "needs a header"),
        ("", "needs a header"),
        (b"\xd0\xcf\x11\xe0\0\0\0\0", "not a text table"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("NA EU AS", ["NA", "EU", "AS"]),
        ("NA Casual Formal", [None, "Casual", "Formal"]),
        ("NA 2 3", [None, 2, 3]),
        ("yes no partial", ["yes", "no", "partial"]),
        ("x y z", ["x", "y", "z"]),
        ("x - ?", [1, 0, None]),
        ("✓ ✗ -", [1, 0, None]),
        ("0 5kg 7kg", [0, 5, 7]),
        ("-$4 5 $7", [-4, 5, 7]),
        ("2.300 4 350", [2.3, 4, 350]),
    ],
)
def test_a_column_is_read_as_a_whole(cells, expected, tmp_path):
    rows = [f"c{at},{cell},{at + 2}" for at, cell in enumerate(cells.split())]
    table = read(tmp_path, "\n".join(["class,a,weight", *rows]))
    assert [row["a"] for row in table.values()] == expected


@pytest.mark.parametrize("mark", ["x", "X", "✓", "1", "yes"])
def test_among_marks_and_blanks_a_blank_means_no(mark, tmp_path, logged):
    table = read(tmp_path, "class,fur,wings\na,#,\nb,,#\nc,#,?".replace("#", mark))
    assert [list(row.values()) for row in table.values()] == [[1, 0], [0, 1], [1, None]]
    assert "a blank means no" in logged()


def test_where_no_is_written_out_a_blank_stays_unknown(tmp_path):
    table = read(tmp_path, "class,fur,wings\na,1,0\nb,,1")
    assert table["b"] == {"fur": None, "wings": 1}


def test_a_few_minus_ones_among_many_shares_are_unknown(tmp_path, logged):
    rows = [["class", *"abcdefghij"], ["x", -1, *range(9)], ["y", *range(10)]]
    table = read_class_attributes(write_csv(tmp_path / "classes.csv", rows))
    assert (table["x"]["a"], table["x"]["c"]) == (None, 1)
    assert "read as unknown" in logged()


def test_the_known_classes_find_their_column(tmp_path):
    path = write_csv(tmp_path / "t.csv", [["no", "Species", "a"], [1, "gnu", 5], [2, "hen", 7]])
    assert read_class_attributes(path, ["gnu", "hen"]) == {"gnu": {"a": 5}, "hen": {"a": 7}}
    assert list(read_class_attributes(path)) == ["gnu", "hen"]
    assert list(read_class_attributes(path, ["1", "2"])) == ["1", "2"]


def test_a_column_known_to_hold_words_does_so_in_a_table_of_one_row(tmp_path):
    path = write_csv(tmp_path / "t.csv", [["class", "region", "swims"], ["new", "NA", "yes"]])
    table = read_class_attributes(path, word_columns=["region", "swims"])
    assert table == {"new": {"region": "NA", "swims": "yes"}}


def test_a_column_known_to_hold_marks_does_so_even_if_it_is_empty(tmp_path):
    rows = [["class", "fur", "wings", "kg", "cm"], ["new", "x", "", 40, ""]]
    table = read_class_attributes(write_csv(tmp_path / "t.csv", rows), flag_columns=["wings"])
    assert table == {"new": {"fur": 1, "wings": 0, "kg": 40, "cm": None}}


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return book


def read_workbook(book):
    book.save("classes.xlsx")
    return read_class_attributes(Path("classes.xlsx"))


def test_each_merged_cell_has_the_value():
    book = workbook([["Animals"], ["name", "home", "b"], ["x", "sea", 1], ["y", None, 2]])
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("B3:B4")
    assert read_workbook(book) == {"x": {"home": "sea", "b": 1}, "y": {"home": "sea", "b": 2}}


def test_the_visible_sheet_that_holds_the_table_is_read():
    old, new = ([["class", "a"], ["x", number]] for number in (1, 9))
    book = workbook(old, [["Made by", "Ann"], ["Year", 2024]], new)
    book.worksheets[0].sheet_state, book.active = "hidden", 1
    assert read_workbook(book) == {"x": {"a": 9}}


def test_a_formula_without_a_result_is_refused():
    with pytest.raises(InputError, match="cell C2: the formula has no stored result"):
        read_workbook(workbook([["class", "a", "b"], ["x", 1, "=B2*2"]]))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_a_table_past_the_limits_is_refused(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(grids, limit, 5)
    with pytest.raises(InputError, match="too large"):
        read(tmp_path, CLEAN)


@given(st.text("=+-@'\",;é猫a", min_size=1))
def test_written_names_are_no_formulas_and_read_back(tmp_path_factory, name):
    text = to_csv([("image", "split"), (name, "train"), ("other", "test")])
    assert next(csv.reader(text.splitlines()[1:]))[0][0] not in "=+-@"
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_text(text, "utf-8")
    assert read_table(path, "image").keys == [name, "other"]
