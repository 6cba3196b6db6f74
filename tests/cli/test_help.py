"""Every command and option explains itself."""

import re
import shlex

import pytest
from studies import command
from typer.main import get_command

from threshgrid.cli.main import app
from threshgrid.tasks.study.model import Study
from threshgrid.tasks.study.slurm import MEGABYTES_PER_CORE, SlurmSettings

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


def test_the_help_gives_the_defaults_that_a_study_has():
    helps = {parameter.name: parameter.help for parameter in COMMANDS["run"].params}
    study, slurm = Study.model_fields, SlurmSettings()
    defaults = {name: study[name].default for name in ("folds", "seed")}
    defaults |= {name: getattr(slurm, name) for name in ("nodes", "cores", "walltime")}
    defaults |= {"ratios": ",".join(study["ratios"].default), "memory": f"{MEGABYTES_PER_CORE}M a core"}
    for name, default in defaults.items():
        assert f"The default is {default}." in helps[name]
