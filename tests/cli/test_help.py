"""Every command and option explains itself."""

import re
import runpy
import shlex
import tomllib

import pytest
from studies import ROOT, command
from typer import Typer
from typer.main import get_command
from typer.testing import CliRunner

from threshgrid.cli.main import app
from threshgrid.cli.options import StudyOptions, with_study_options
from threshgrid.tasks.study.load import load_study

PROGRAM = get_command(app)
COMMANDS = {"": PROGRAM, **PROGRAM.commands}


def help_of(name):
    return command(*name.split(), "--help").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_a_help_in_sentences_that_says_its_default(name):
    shown = "".join(help_of(name).split())
    for parameter in COMMANDS[name].params:
        assert re.fullmatch(r"[A-Z].* .*\.", parameter.help or ""), parameter.name
        assert "".join(parameter.help.split()) in shown
        if not parameter.required and not getattr(parameter, "is_flag", False):
            assert "default" in parameter.help, parameter.name
            assert parameter.metavar, parameter.name


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_shows_no_python_type(name):
    assert not re.search(r"<\w+[>\[]|<=x|x>=|\[default|\[required|[{}]", help_of(name))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_examples_that_the_command_accepts(name):
    examples = re.findall(r"^  threshgrid (.*)", help_of(name), re.MULTILINE)
    assert examples
    for used, *arguments in map(shlex.split, examples):
        assert name in ("", used)
        COMMANDS[used].make_context(used, arguments)


def requested(arguments):
    """The study that the options ask for, and the value of an option of the command's own."""
    found = []

    @with_study_options
    def ask(options: StudyOptions, loud: bool = False):
        found.extend([options.request().study, loud])

    program = Typer()
    program.command()(ask)
    CliRunner().invoke(program, shlex.split(arguments), catch_exceptions=False)
    return found


def test_the_options_ask_for_the_same_study_as_the_keys(tmp_path):
    study, loud = requested(f"""
        paper --loud --data {tmp_path}/a.csv --no-header --label y --positive 1 --drop a,b --ids c --known d
        --baseline e --group f --time g --label-delay 7d --copies real --weight h --prevalence 0.01
        --report-by i,j --set encoding=cp1252 --technique 'cost(fp=1, fn=5)' --technique mcc --effort quick
        --no-race --blend --classifiers linear,network --samplers smote --ratios 1:2,original --folds 4
        --iterations 2 --seed 0 --tune-on holdout,fitted --no-keep-scores --slurm --nodes 2 --cores 8
        --processes 4 --gpus 1 --memory 3G --walltime 30 --cluster k --partition l --account m --qos n
        --interface ib0 --setup 'a, b' --setup c --directive=--constraint=avx2 --skip-directive mem
    """)
    data = tomllib.loads(f"""
        path = '{tmp_path}/a.csv'
        header = false
        label = "y"
        positive = "1"
        drop = ["a", "b"]
        ids = "c"
        known = "d"
        baseline = "e"
        group = "f"
        time = "g"
        label_delay = "7d"
        copies = "real"
        weight = "h"
        prevalence = 0.01
        report_by = ["i", "j"]
        encoding = "cp1252"
    """)
    keys = tomllib.loads("""
        techniques = ["cost(fp=1, fn=5)", "mcc"]
        effort = "quick"
        race = false
        blend = true
        classifiers = ["linear", "network"]
        samplers = "smote"
        ratios = ["1:2", "original"]
        folds = 4
        iterations = 2
        seed = 0
        tune_on = ["holdout", "fitted"]
        keep_scores = false
        [slurm]
        nodes = 2
        cores = 8
        processes = 4
        gpus = 1
        memory = "3G"
        walltime = "30"
        cluster = "k"
        partition = "l"
        account = "m"
        qos = "n"
        interface = "ib0"
        setup = ["a, b", "c"]
        directives = "--constraint=avx2"
        skip_directives = "mem"
    """)
    assert (study, loud) == (load_study("paper", keys, data), True)


def test_options_that_are_not_given_change_nothing():
    assert requested("paper") == [load_study("paper"), False]


def test_the_reference_of_settings_is_current_and_has_every_key():
    tool = runpy.run_path(ROOT / "tools/make-settings")
    assert tool["PAGE"].read_text() == tool["page"](), "Run: python tools/make-settings"
    for table in tool["TABLES"].values():
        undescribed = table.model_fields.keys() - {setting.key for setting in table.reference()}
        assert undescribed <= {"compare", "datasets", "slurm"}  # these are tables themselves
