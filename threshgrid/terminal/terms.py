"""Messages name the command line's options. A Python caller gets them as keyword arguments."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from threshgrid.tasks.errors import InputError, RunStopped

SWITCHES = {
    "force": "force=True",
    "queue": "queue=True",
    "anyway": "anyway=True",
    "no-labels": "no_labels=True",
    "verbose": "verbose=True",
    "trust": "trust=True",
    "slurm": "slurm=True",
    "skip-bad-rows": "skip_bad_rows=True",
    "blend": "blend=True",
    "no-race": "race=False",
    "no-header": "header=False",
    "no-keep-scores": "keep_scores=False",
}
WITH_VALUES = (
    "allow|classifiers?|copies|data|dataset|drop|effort|folds|gpus|group|history|ids|iterations|known|label-delay|label|out"
    "|positive|prevalence|ratios?|reasons|samplers?|technique|time-limit|time|top|tune-on|weight|workers"
)
VALUE = r"\d+(?:\.\d+)?[hdw]?|[A-Z]{3,}|training_fold|real|drop|none"
# Quoted text is the user's own, and stays. A setting's option in brackets would only say it twice.
OPTION = re.compile(
    r"""(?<!\w)'[^']*'(?!\w)|(?P<repeat>(?<=`) \(--[\w-]+[^)]*\))"""
    rf"""|--allow (?P<columns>(?:'[^']*'|"'"|[^\s'])+?)(?=\.?(?:\s|$))"""
    rf"|(?<![\w-])--(?P<name>{'|'.join(SWITCHES)}|{WITH_VALUES})(?![\w=-])(?: (?P<value>{VALUE})\b)?"
)

_on_command_line = ContextVar("on_command_line", default=False)


@contextmanager
def command_line() -> Iterator[None]:
    """Marks the caller as the command line, so that messages keep their options within the block."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def in_callers_terms(text: str) -> str:
    """The message with its options as keyword arguments, unless the caller is the command line."""
    return text if _on_command_line.get() else OPTION.sub(_keyword, text)


@contextmanager
def errors_in_callers_terms() -> Iterator[None]:
    """Rewords the errors that pass through. It also serves as a decorator."""
    try:
        yield
    except (InputError, RunStopped) as error:
        error.args = (in_callers_terms(str(error)),)
        raise


def _keyword(found: re.Match[str]) -> str:
    if found["columns"]:
        return f"`allow={json.dumps(shlex.split(found['columns'])[0].split(','), ensure_ascii=False)}`"
    if not found["name"]:
        return "" if found["repeat"] else found[0]
    name, value = found["name"].replace("-", "_"), found["value"]
    if found["name"] in SWITCHES:
        return f"`{SWITCHES[found['name']]}`{f' {value}' if value else ''}"
    return f"`{name}={value if value.isdecimal() else json.dumps(value)}`" if value else f"`{name}`"
