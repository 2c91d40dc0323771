import codecs
import csv
import unicodedata

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipelines.tables import table as tables
from input_pipelines.tables.annotations import read_class_attributes
from keras_attr.errors import InputError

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


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_a_table_past_the_limits_is_refused(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, limit, 5)
    with pytest.raises(InputError, match="too large"):
        read(tmp_path, CLEAN)


@given(st.text("=+-@'\",;é猫a", min_size=1))
def test_written_names_are_no_formulas_and_read_back(tmp_path_factory, name):
    text = tables.to_csv([("image", "split"), (name, "train"), ("other", "test")])
    assert next(csv.reader(text.splitlines()[1:]))[0][0] not in "=+-@"
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_text(text, "utf-8")
    assert tables.read_table(path, "image").keys == [name, "other"]
