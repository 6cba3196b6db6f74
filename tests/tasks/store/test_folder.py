import shutil

import pandas as pd
import pytest
from studies import plan_of, rare_events, run_here, small_study

from threshgrid.tasks.errors import InputError
from threshgrid.tasks.store.folder import RunFolder
from threshgrid.tasks.store.spreadsheet import as_text

FRAME = rare_events()


def test_a_damaged_pack_costs_only_its_own_units(tmp_path):
    run_here(small_study(ratios=["1:1"]), tmp_path, FRAME)
    (pack,) = (tmp_path / "packs").iterdir()
    whole = run_here(small_study(), tmp_path, FRAME)
    pack.write_bytes(pack.read_bytes()[:-40])
    assert len(plan_of(small_study(), tmp_path, FRAME).backlog) == 3
    assert run_here(small_study(), tmp_path, FRAME).equals(whole)


def test_a_flipped_bit_in_stored_scores_is_never_used(tmp_path):
    run_here(small_study(), tmp_path / "old", FRAME)
    (pack,) = (tmp_path / "old/packs").iterdir()
    content = bytearray(pack.read_bytes())
    content[1000] ^= 0x40
    pack.write_bytes(content)
    later, fresh = (
        run_here(small_study(techniques=["mcc"]), tmp_path / out, FRAME) for out in ("old", "new")
    )
    assert later.equals(fresh)


def test_a_unit_stored_twice_counts_once(tmp_path):
    once = run_here(small_study(), tmp_path, FRAME)
    (pack,) = (tmp_path / "packs").iterdir()
    shutil.copy(pack, tmp_path / "journal/0123456789abcdef-0-0-01234567.zip")
    assert run_here(small_study(), tmp_path, FRAME).equals(once)


def test_truncated_data_and_a_lost_manifest_are_restored_without_a_fit(tmp_path):
    before = run_here(small_study(), tmp_path, FRAME)
    (features,) = (tmp_path / "data").glob("features*")
    features.write_bytes(features.read_bytes()[:200])
    (tmp_path / "run.json").write_text("{")
    with pytest.raises(InputError, match="Delete that file"):
        plan_of(small_study(), tmp_path, FRAME)
    (tmp_path / "run.json").unlink()
    assert len(plan_of(small_study(), tmp_path, FRAME).backlog) == 0
    assert run_here(small_study(), tmp_path, FRAME).equals(before)
    assert features.stat().st_size > 200


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer threshgrid"):
        RunFolder(tmp_path).read_manifest()


def test_a_users_own_files_are_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"would overwrite its report\.html"):
        RunFolder(tmp_path).refuse_if_unusable()


def test_formulas_become_text_and_numbers_stay():
    frame = pd.DataFrame({"=name": ["=1+1", "-1", "-A1", "@x", None, "plain"], "n": [-1.0] * 6})
    assert as_text(frame).to_csv(index=False).split() == [
        "'=name,n", "'=1+1,-1.0", "-1,-1.0", "'-A1,-1.0", "'@x,-1.0", ",-1.0", "plain,-1.0",
    ]  # fmt: skip
