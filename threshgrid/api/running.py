"""Planning and running a study from Python."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client
from rich.text import Text

from threshgrid import driver
from threshgrid.api.results import Run
from threshgrid.cluster.limits import granted_memory
from threshgrid.cluster.local import worker_count
from threshgrid.cluster.slurm.preflight import preflight
from threshgrid.request import RunRequest, request_run
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.fitting.imports import describe, describe_estimator
from threshgrid.tasks.fitting.samplers import COPY
from threshgrid.tasks.planning.pilot import Pilots
from threshgrid.tasks.planning.time_limit import TimeLimit
from threshgrid.tasks.study.model import Study
from threshgrid.terminal.briefing import (
    SECONDS_AROUND_THE_UNITS,
    brief,
    show_efforts,
    show_forecast,
    show_preflight,
    show_slurm_request,
)
from threshgrid.terminal.streams import errors_in_callers_terms, print_stdout


def classifier_tables(given: Any) -> Any:
    """`classifiers` with every object in it described. A list of names stays as it is."""
    return _tables(given, _classifier_table)


def sampler_tables(given: Any) -> Any:
    """The same for `samplers`."""
    return _tables(given, _sampler_table)


def _tables(given: Any, table_of: Callable[[Any], dict[str, Any]]) -> Any:
    listed = given if isinstance(given, list | tuple) else [given]
    if all(isinstance(one, str) for one in listed):
        return given
    named = given if isinstance(given, Mapping) else _by_name(listed)
    return {name: table_of(one) for name, one in named.items()}


def _by_name(given: Sequence[Any]) -> dict[str, Any]:
    """Each object under the name of its class, or of its last step's. Repeats are numbered."""
    named: dict[str, Any] = {}
    seen: Counter[str] = Counter()
    for one in given:
        if isinstance(one, str):
            named[one] = {}
            continue
        last = one if isinstance(one, type) else getattr(one, "steps", [(None, one)])[-1][1]
        seen[name := getattr(last, "__name__", type(last).__name__)] += 1
        named[f"{name} {seen[name]}" if seen[name] > 1 else name] = one
    return named


def _sampler_table(given: Any) -> dict[str, Any]:
    table = dict(given) if isinstance(given, Mapping) else {"sampler": given}
    if not isinstance(params := table.get("params", {}), Mapping):
        return table  # the study refuses it
    params = {name: _value(value) for name, value in params.items()}
    if isinstance(sampler := table.get("sampler"), str | None):
        return table | {"params": params}
    described = describe(sampler() if isinstance(sampler, type) else sampler)
    if isinstance(described, dict) and "params" in described:
        return table | {"sampler": described["$call"], "params": described["params"] | params}
    if params:
        raise InputError(f"{sampler!r} is stored whole, so it takes no `params`. Set them on the object.")
    return table | {"sampler": COPY, "params": {"estimator": described, "safe": False}}


def _classifier_table(given: Any) -> dict[str, Any]:
    table = dict(given) if isinstance(given, Mapping) else {"estimator": given}
    own: dict[str, Any] = {}
    prefix = ""
    if not isinstance(table.get("estimator"), str | None):
        described, prefix = describe_estimator(table["estimator"])
        table["estimator"], own = described["estimator"], described["params"]
        table.setdefault("params", {})

    def params(stated: Any) -> Any:
        is_table = isinstance(stated, Mapping)
        return {prefix + name: _value(value) for name, value in stated.items()} if is_table else stated

    if isinstance(stated := params(table.get("params")), dict):
        table["params"] = own | stated
    if isinstance(by_ratio := table.get("by_ratio"), Mapping):
        table["by_ratio"] = {ratio: params(stated) for ratio, stated in by_ratio.items()}
    for key in ("grid", "search"):
        if isinstance(varied := table.get(key), Mapping):
            table[key] = {prefix + name: _choices(name, values) for name, values in varied.items()}
    return table


def _value(value: Any) -> Any:
    """A parameter as JSON. A table with named keys is one already, and may be a description."""
    is_table = isinstance(value, dict) and all(isinstance(key, str) for key in value)
    return value if is_table else describe(value)


def _choices(name: str, values: Any) -> Any:
    if hasattr(values, "rvs"):
        raise InputError(
            f'For {name!r}, give a list, or a range such as {{"low": 0.1, "high": 10.0, "log": True}}.'
        )
    return list(map(_value, values)) if isinstance(values, list | tuple | range | np.ndarray) else values


@dataclass(frozen=True)
class Forecast:
    """Rough estimates for what a study still has to run, from `plan`. It prints as the command does."""

    arms: int
    units: int  # that are owed; of a race, those of its present round
    workers: int
    seconds: float  # on that many workers
    slurm_seconds: float  # on the nodes that `[slurm]` asks for, once the jobs start
    cpu_seconds: float
    memory_bytes: int  # for each worker at the peak
    disk_bytes: int
    left_out: Mapping[str, str]  # the data sets that cannot be used, each with its fault
    text: str = ""

    def __repr__(self) -> str:
        return self.text


def forecast(request: RunRequest, workers: int | None, slurm: bool, limit: TimeLimit | None) -> Forecast:
    """Prints the plan, and returns its estimates. Raises InputError if memory or disk would run short."""
    cleared = None
    if slurm:  # first, as reading the data takes longer
        cleared = preflight(request.study, request.folder, own_data=request.own_data)
        show_preflight(cleared)
    planned = request.plan()
    brief(planned, in_full=True)
    show_forecast(planned, pilots := Pilots(), workers)
    if limit:
        print_stdout(
            f"These are for the whole study. The run would leave out what does not fit in {limit.text}."
        )
    if planned.manifest.study.races:
        show_efforts(partial(request.plan_at, like=planned), pilots, workers)
    if cleared:
        show_slurm_request(planned, cleared.settings)
    planned.refuse_if_disk_is_short()
    planned.refuse_if_memory_is_short(cleared.settings.megabytes * 2**20 if cleared else granted_memory())

    backlog, jobs = planned.backlog, planned.manifest.study.slurm
    workers = workers or worker_count(backlog.worker_memory())
    return Forecast(
        arms=len(planned.manifest.runnable_arms),
        units=len(backlog),
        workers=workers,
        seconds=backlog.wall_seconds(workers) + SECONDS_AROUND_THE_UNITS,
        slurm_seconds=backlog.wall_seconds(jobs.nodes * jobs.cores) + SECONDS_AROUND_THE_UNITS,
        cpu_seconds=backlog.seconds_left(),
        memory_bytes=round(backlog.worker_memory()),
        disk_bytes=round(planned.disk_bytes()),
        left_out=planned.manifest.left_out,
    )


@errors_in_callers_terms()
def run(
    study: object,
    out: str | Path | None = None,
    client: Client | None = None,
    *,
    data: object = None,
    workers: int | None = None,
    slurm: bool | Mapping[str, Any] = False,
    gpus: int | None = None,
    time_limit: str | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Run:
    """Runs the units that `out` does not hold yet, and returns the run.

    Args:
        study: A frame or a data file; a study file, "demo", "paper", or a dict with a study file's keys; or a
            run folder, which goes on with its own study and data.
        out: The run folder. By default it is runs/NAME, after the study, the file, or a frame's label.
        client: A Dask client to run on. Its workers need threshgrid, and must see `out`.
        data: In place of a study's data file: a frame or a path, or a frame for each data set by name.
        workers: How many processes to start on this machine. By default there is one for each core.
        slurm: Whether to run in SLURM jobs, or the `[slurm]` settings to do so with.
        gpus: How many GPUs fit XGBoost and CatBoost, on this machine or in each SLURM job.
        time_limit: How long this call may take, such as "10m". It then answers with what has finished.
        verbose: Whether to say all about how the data was read, and to give the verdict with its details.
        settings: Any key of a study file or of its `[data]`, such as `label`, `classifiers` and `iterations`.
            A classifier may also be an estimator object or a Pipeline, and a sampler a sampler object.

    Raises:
        InputError: The input cannot be used. The message names the cause and the remedy.
    """
    limit = None if time_limit is None else TimeLimit.parse(time_limit, time.monotonic())
    request = _request(study, out, data, slurm, gpus, settings)
    return run_request(request, client, workers=workers, slurm=_is_on(slurm), limit=limit, verbose=verbose)


@errors_in_callers_terms()
def plan(
    study: object,
    out: str | Path | None = None,
    client: Client | None = None,
    *,
    data: object = None,
    workers: int | None = None,
    slurm: bool | Mapping[str, Any] = False,
    gpus: int | None = None,
    time_limit: str | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Forecast:
    """What `run` would do and cost with the same arguments. It writes and prints nothing.

    It always describes the data in full, so `verbose` changes nothing.

    Raises:
        InputError: The input cannot be used, or the run would be short of memory or disk.
    """
    limit = None if time_limit is None else TimeLimit.parse(time_limit, time.monotonic())
    request = _request(study, out, data, slurm, gpus, settings)
    _check_workers(workers)
    if client is not None:
        driver.on_client(client)  # refuses what `run` would
        workers = sum(client.nthreads().values()) or workers
    with redirect_stdout(printed := StringIO()), redirect_stderr(printed):
        estimates = forecast(request, workers, _is_on(slurm) and client is None, limit)
    return replace(estimates, text=Text.from_ansi(printed.getvalue()).plain.rstrip())


def _request(
    study: object,
    out: str | Path | None,
    data: object,
    slurm: bool | Mapping[str, Any],
    gpus: int | None,
    settings: dict[str, Any],
) -> RunRequest:
    options, data_options = _by_table(settings)
    if isinstance(slurm, Mapping):
        options["slurm"] = slurm
    if isinstance(data, str | Path):
        data_options["path"], data = data, None
    if isinstance(study, Study):
        study = study.model_dump(exclude_unset=True)
    if not isinstance(study, str | Path | Mapping):
        if data is not None:
            raise InputError(
                "The first argument is already the data. Leave out `data`, or give a study first."
            )
        if not isinstance(label := data_options.get("label", ""), str):
            raise InputError(f"`label` takes the name of a column as text, not a {type(label).__name__}.")
        name = label.replace("/", "_").strip(".") or "data"
        study, data = {"name": name}, study
    for key, as_tables in (("classifiers", classifier_tables), ("samplers", sampler_tables)):
        if isinstance(study, Mapping) and key in study:
            study = {**study, key: as_tables(study[key])}
        if key in options:
            options[key] = as_tables(options[key])
    return request_run(study, out, options, data_options, data, None if gpus is None else {"gpus": gpus})


def _is_on(slurm: bool | Mapping[str, Any]) -> bool:
    return isinstance(slurm, Mapping) or bool(slurm)


def _check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be 1 or more, not {workers}.")


def run_request(
    request: RunRequest,
    client: Client | None = None,
    *,
    workers: int | None = None,
    slurm: bool = False,
    limit: TimeLimit | None = None,
    verbose: bool = False,
) -> Run:
    """Runs on the client, on SLURM, or else on this machine."""
    _check_workers(workers)
    with ExitStack() as stack:
        if client is not None:
            open_pool = driver.on_client(client)
        elif slurm:
            open_pool = driver.on_slurm(request)
        else:
            open_pool = stack.enter_context(driver.on_this_machine(request.study, workers))
        finished = Run(request.folder, driver.drive(request, open_pool, limit, verbose=verbose))
    if verbose:
        finished.verdict = finished.verdict.details
    return finished


def _by_table(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of the study, and those of its data. One that is None is not set."""
    options: dict[str, Any] = {}
    data_options: dict[str, Any] = {}
    for given, value in settings.items():
        key = "techniques" if given == "technique" else given  # as the option is named
        if key not in Study.model_fields | DataSettings.model_fields:
            hint = suggest(key, [*Study.model_fields, *DataSettings.model_fields])
            raise InputError(f"There is no setting {key!r}. {hint}")
        if value is not None:
            (options if key in Study.model_fields else data_options)[key] = value
    return options, data_options
