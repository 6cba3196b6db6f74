"""Amounts, sizes, durations, lists and settings as messages write them."""

import json
import re
from collections.abc import Sequence
from zlib import crc32

MAX_SLUG = 80

# Controls other than tab and newline, those that reorder text, and what is no character at all.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text without what would steer a terminal, or break a typeset file."""
    return UNPRINTABLE.sub("", text)


def amount(count: int, noun: str) -> str:
    """The count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(in_bytes: float) -> str:
    return f"{in_bytes / 1e9:,.1f} GB" if in_bytes >= 1e9 else f"{in_bytes / 1e6:.3g} MB"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:,.1f} h"


def listed(words: Sequence[str]) -> str:
    """The words as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def slug(*words: str) -> str:
    """The words as part of a file's name or a LaTeX label. A hash stands for what cannot be written there."""
    text = " ".join(words)
    plain = re.sub(r"[^A-Za-z0-9]+", "-", text)[:MAX_SLUG].strip("-")
    is_whole = re.fullmatch(rf"[\w :-]{{1,{MAX_SLUG}}}", text, re.ASCII)
    return plain if is_whole else f"{plain}-{crc32(text.encode(errors='replace')):08x}".lstrip("-")


def setting(key: str, value: object) -> str:
    """A setting as it is written in a study file."""
    return f"`{key} = {json.dumps(value, ensure_ascii=False)}`"
