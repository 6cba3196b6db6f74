"""Planning and running a study from Python."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from typing import Any

from distributed import Client
from rich.text import Text

from threshgrid import driver
from threshgrid.api.estimators import classifier_tables, sampler_tables
from threshgrid.api.forecast import Forecast, forecast
from threshgrid.api.results import Run
from threshgrid.request import RunRequest, request_run
from threshgrid.tasks.data.settings import DataSettings
from threshgrid.tasks.errors import InputError, suggest
from threshgrid.tasks.planning.time_limit import TimeLimit
from threshgrid.tasks.study.model import Study
from threshgrid.terminal.terms import errors_in_callers_terms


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
