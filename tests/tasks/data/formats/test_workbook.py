from datetime import date, timedelta

import openpyxl
import pytest

from threshgrid.tasks.errors import InputError


@pytest.fixture
def book(tmp_path):
    def book(*merged, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(tmp_path / "rows.xlsx")
        return tmp_path / "rows.xlsx"

    return book


def test_each_row_has_the_merged_value(read, cells, book):
    rows = [["Visits"], ["id", "ward", "y"], [7, "A", 0], [None, None, 1], [None, "B", 0], [8, "C", 1], []]
    table = read(book("A1:C1", "A3:A5", "B3:B4", "A6:A9", rows=[*rows, [None, None, 0]]))
    assert cells(table) == {"id": [*"77788"], "ward": [*"AABC", None], "y": [*"01010"]}


def test_names_that_are_merged_over_two_header_rows(read, cells, book):
    rows = [["id", "Person", None, "y"], [None, "age", "pulse"], [1, 40, 60, 0], [2, 50, 70, 1]]
    table = read(book("A1:A2", "B1:C1", "D1:D2", rows=rows))
    assert cells(table) == {"id": [*"12"], "age": ["40", "50"], "pulse": ["60", "70"], "y": [*"01"]}


@pytest.mark.parametrize("late", ["13/01/2023", "1/13/23 16:05", "13.01.2023"])
def test_dates_that_excel_half_swapped(read, book, late):
    path = book(rows=[["on", "y"], [date(2023, 11, 1), 0], [date(2023, 12, 1), 1], [late, 0]])
    for settings in ({"label": "y"}, {"expected": ["on"]}):
        with pytest.raises(InputError, match=f"column 'on'.*{late}.*swapped day and month"):
            read(path, **settings)
    assert len(read(path, label="y", drop="On")) == len(read(path, expected=["y"])) == 3


def test_a_date_as_text_among_sound_dates(load, book):
    days = [date(1970, 1, 2), date(1970, 1, 20), "25/01/1970"]
    path = book(rows=[["on", "fraud"], *zip(days, [0, 1, 0], strict=True)])
    assert load(path).features[:, 0].tolist() == [1, 19, 24]


def test_booleans_beside_numbers_and_durations(load, book):
    waits = [timedelta(hours=40), timedelta(minutes=5), timedelta(hours=2), timedelta(0)]
    rows = zip([True, 0, 1, False], [True, "n/a", 0, 1], waits, [True, 0, False, 0], strict=True)
    dataset = load(book(rows=[["flag", "gaps", "wait", "fraud"], *rows]))
    assert str(dataset.features.T.tolist()) == str(
        [[1.0, 0.0, 1.0, 0.0], [1.0, float("nan"), 0.0, 1.0], [144000.0, 300.0, 7200.0, 0.0]]
    )
    assert dataset.labels.tolist() == [True, False, False, False]


def test_the_sheet_with_the_label_is_read(read, book):
    notes = [["Column", "Meaning"], ["age", "years"], ["churn", "left us"]]
    path = book(Notes=notes, Customers=[["Customers"], ["age", "Churn"], [40, 0], [50, 1]])
    assert "'Customers'" in read(path, label="churn").notes[0]


def test_text_under_a_spreadsheets_ending(read):
    with pytest.raises(InputError, match=r"text under that ending\. Change the ending to \.csv"):
        read("a\ty\n1\t0\n", name="rows.xls")
    assert list(read("a\ty\n1\t0\n", name="rows.csv").columns) == ["a", "y"]
