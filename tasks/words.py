"""Amounts, sizes and durations as people say them."""


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(in_bytes: float) -> str:
    return f"{in_bytes / 1e9:,.1f} GB" if in_bytes >= 1e9 else f"{in_bytes / 1e6:.3g} MB"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:,.1f} h"
