import itertools
import re

import pandas as pd
import pytest

from threshgrid.tasks.errors import InputError

AMOUNTS = [f"{row}.5" for row in range(12)]
PLAIN = {"a": AMOUNTS, "b": [str(row * 7 % 5) for row in range(12)], "y": ["0", "1"] * 6}
ROWS = "".join(f"{a},{b},{y}\n" for a, b, y in zip(*PLAIN.values(), strict=True))
WORDS = "red,big,well\nblue,big,sick\nred,small,well\nblue,small,well\n" * 3


@pytest.mark.parametrize(
    "text",
    [
        "a b y\n" + ROWS.replace(",", " "),
        "   a    b  y\r\n" + ROWS.replace(",", "   ").replace("\n", " \r\n "),
        "# a b y\n" + ROWS.replace(",", " "),
        "Readings of the year 2024\n\na b y\n" + ROWS.replace(",", " ") + "\nend of file\n",
    ],
)
def test_spaces_separate_columns(read, cells, text):
    assert cells(read(text)) == PLAIN


def test_spaces_around_empty_and_quoted_cells(read, cells):
    table = read('town size y\n"New  York"  1\nLyon 2 0\n 3 1\n')
    assert cells(table) == {
        "town": ["New  York", "Lyon", None],
        "size": [None, "2", "3"],
        "y": ["1", "0", "1"],
    }


def test_spaces_within_cells_do_not_separate(read):
    assert list(read("My claims\nfiled at,y\n2024-01-01 10:00,0\n2024-01-02 11:00,1\n").columns) == [
        "filed at",
        "y",
    ]


@pytest.mark.parametrize("separator", ["\t", " ", ",", ";"])
@pytest.mark.parametrize("index_label", [False, None])
@pytest.mark.parametrize("quoting", [0, 1])
def test_an_unnamed_first_cell_names_the_row(read, cells, separator, index_label, quoting):
    table = read(pd.DataFrame(PLAIN).to_csv(sep=separator, index_label=index_label, quoting=quoting))
    assert table.row_names == ("column_1",)
    assert cells(table) == {"column_1": list(map(str, range(12))), **PLAIN}


@pytest.mark.parametrize(
    "rows", ["1,12,5,0\n2,13,75,1\n", "1,1,234.50,0\n2,7,100.25,1\n", "1,Roe, Ann,0\n2,Poe, Al,1\n"]
)
def test_a_stray_comma_is_not_taken_for_row_names(read, rows):
    with pytest.raises(InputError, match="3 column names, but rows of 4"):
        read("id,x,y\n" + rows)


@pytest.mark.parametrize(
    "heading",
    [
        ",X1,Y\na,b,y\n",
        "X1,X2,Y\na,b,y\n",
        "a,b,y\nkg,cm,class\n",
        "a,b,y\n$,-,\n",
        "a,b,y\nkg,cm,\nmass,size,\n",
    ],
)
def test_several_header_rows(read, cells, heading):
    table = read(heading + ROWS, label="y")
    assert cells(table) == PLAIN
    assert len(table.notes) == 1


@pytest.mark.parametrize("row", ["unknown,unknown,0\n", "n/a,n/a,no\n", "many,3,0\n", "$5,$3,\n", "-,-,\n"])
def test_an_odd_first_row_is_no_second_header(read, row):
    assert len(read("a,b,y\n" + row + ROWS, label="y")) == 13


def test_repeats_of_the_header_are_skipped(read, cells):
    table = read("a,b,y\n" + ROWS + "\ufeffa,b,y\n" + ROWS)
    assert cells(table) == {name: values * 2 for name, values in PLAIN.items()}
    assert "1 repeat of its header" in table.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        WORDS,
        "green,big,well\n" + WORDS,
        "win now,spam\n" + "".join(f"hi {i},ham\n" for i in range(300)) + "buy,spam\n",
    ],
)
def test_text_without_a_header_loses_no_row(read, text):
    with pytest.raises(InputError, match="--no-header"):
        read(text, label="last")
    assert len(read(text, label="last", header=False)) == text.count("\n")


@pytest.mark.parametrize(
    ("names", "label"), [("hue,size,state", "last"), ("hue,size,sick", "sick"), ("red,big,y", "y")]
)
def test_a_header_above_text_is_kept(read, names, label):
    assert len(read(f"{names}\n{WORDS}", label=label)) == 12


def test_a_sparse_first_row_without_a_header_is_data(read):
    assert read("Title,,\n,5,\n" + ROWS, header=False).rows[0] == 2


@pytest.mark.parametrize(
    "footer",
    [
        "\n\nTotal amount funded: 1200\nTotal declined: 3\n",
        ",,\nTotal,72,6\n",
        ",,\nTotal amount: 72,,\n,,\nPrinted on Monday,,\n",
        "\nSource: The Bank, London, 2024, all rights reserved\n",
        "\n(12 rows affected)",
        "Total,72,\n",
    ],
)
def test_a_footer_is_skipped_and_named(read, cells, footer):
    table = read("a,b,y\n" + ROWS + footer)
    assert cells(table) == PLAIN
    assert re.search(r"below the table in rows\.csv (is|are) skipped", table.notes[0])


@pytest.mark.parametrize("last", ["3.5,1,0", "unknown,1,0", "3.5,,", ",,1", "n/a,,"])
def test_a_row_below_a_blank_line_is_kept(read, last):
    assert len(read(f"a,b,y\n{ROWS}\n{last}\n")) == 13
    assert len(read(f"a,b,y\n{ROWS}\n{last}\n\nTotal: 3\n")) == 13


@pytest.mark.parametrize("last", ["Total SA,5,1", "Ann Roe,,", "C17,,"])
def test_a_named_row_below_a_blank_line_is_kept(read, last):
    assert len(read(f"name,b,y\nAcme Ltd,1,0\nZed,2,1\n\n{last}\n")) == 3


@pytest.mark.parametrize("end", ["\n3.5,1\n", "Total: 3\n", "\nTotal: 3\n3.5,1,0\n", '\n"Note: x\n3.5,1,0\n'])
def test_a_broken_row_is_no_footer(read, end):
    with pytest.raises(InputError, match="cells where the other rows have 3"):
        read("a,b,y\n" + ROWS + end)


def test_a_footer_below_many_measurements(read):
    table = read("a,y\n" + "".join(f"-{row}.25,{row % 2}\n" for row in range(300)) + "\nTotal,150\n")
    assert list(map(float, table.written("a").to_pylist())) == [-row - 0.25 for row in range(300)]


@pytest.mark.parametrize("text", ["a,b,y", "a;b;y\r\n", "Title\na\tb\ty\n\n"])
@pytest.mark.parametrize("expected", [(), ("a", "b")])
def test_a_header_alone_is_an_empty_table(read, cells, text, expected):
    assert cells(read(text, expected=expected)) == {"a": [], "b": [], "y": []}


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " "])
@pytest.mark.parametrize("names", [["2023", "net, of tax", "town"], ["net, of tax"], ["town", "2023"]])
def test_any_batch_reads_as_it_does_in_the_whole_file(read, cells, separator, names):
    frame = pd.DataFrame(
        {
            "2023": ["1", "n/a", None, "7", "town"],
            "net, of tax": ["1,5", "2,25", "3,5", "none", "1.234,5"],
            "town": ["a;b;c;d", "town", "New York", "x|y", "2023"],
        }
    )[names]
    whole = frame.replace("n/a", None).astype(object).where(frame.notna() & (frame != "n/a"), None)
    for rows in itertools.chain(*(itertools.combinations(range(5), count) for count in (1, 2))):
        table = read(frame.iloc[list(rows)].to_csv(sep=separator, index=False), expected=names)
        assert cells(table) == whole.iloc[list(rows)].to_dict("list")


def test_a_batch_without_a_header(read, cells):
    table = read("a;b,1,\n", header=False, expected=["column_1", "column_2", "column_3"])
    assert cells(table) == {"column_1": ["a;b"], "column_2": ["1"], "column_3": [None]}


def test_a_category_named_total_is_no_footer(read):
    assert len(read("loss,b,y\n" + "partial,1,0\n" * 12 + "total,2,\n")) == 13


def test_a_nul_character_is_named(read):
    with pytest.raises(InputError, match="line 2 holds a NUL"):
        read("a,y\nx\0,1\n")
