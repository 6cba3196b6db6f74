"""The errors that users see without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from threshgrid.threshold.errors import InputError

__all__ = ["InputError", "RunStopped", "suggest"]

MAX_LISTED = 12


class RunStopped(RuntimeError):
    """The run cannot go on for now. Finished units are safe, and the same command resumes it."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a wrong word to the nearest right one, or lists them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    listed = ", ".join(list(by_folded.values())[:MAX_LISTED])
    return f"Choose from: {listed}{', ...' if len(by_folded) > MAX_LISTED else '.'}"
