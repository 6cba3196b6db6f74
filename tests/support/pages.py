"""Reading the report's page as its reader does, and drawing it again with less room."""

import pandas as pd

from threshgrid.report.page import render
from threshgrid.tasks.tables.reduction import Tables

COUNTS = ["tp", "fp", "fn", "tn"]


def listing_of(page, name):
    return page.locator(f"article:visible [data-listing={name}]")


def explorer_of(page):
    return page.locator("article:visible [data-explorer]")


def headings(listing):
    return listing.locator("thead th:not([hidden]):not(.names)").all_text_contents()


def column(listing, title):
    return listing.locator(f"td:nth-of-type({headings(listing).index(title) + 1})").all_text_contents()


def select(part, **choices):
    for name, value in choices.items():
        part.locator(f"select[name={name}]").select_option(value)


def counts(explorer):
    return [float(explorer.locator(f"[data-count={name}]").inner_text().replace(",", "")) for name in COUNTS]


def downloaded(page, button):
    """The file's name, and its table as pandas reads it."""
    with page.expect_download() as saving:
        button.click()
    return saving.value.suggested_filename, pd.read_csv(saving.value.path())


def stored(folder, table, query):
    return pd.read_csv(folder.tables_path / f"{table}.csv").query(query)


def redrawn(folder, path):
    path.write_text(render(Tables.read(folder), None), encoding="utf-8")
    return path


def settle(page):
    """Waits for the events of scrolling and toggling, which come with the next frame."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
