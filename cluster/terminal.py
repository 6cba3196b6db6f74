"""Results go to standard output, and all else to standard error. Users' text is never read as markup."""

from rich.console import Console

results = Console(markup=False, highlight=False, emoji=False)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str = "", style: str | None = None) -> None:
    messages.print(text, style=style, soft_wrap=True)


def tell(text: str, style: str | None = None) -> None:
    results.print(text, style=style, soft_wrap=True)
