import re
import runpy
from pathlib import Path

from threshgrid.threshold import MEASURES, parse

PAGE = (Path(__file__).parents[2] / "docs" / "techniques.md").read_text(encoding="utf-8")


def test_the_examples_run_as_written(tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), encoding="utf-8")
    names = runpy.run_path(str(script))
    assert names["point"].flagged <= 0.05
    assert names["model"].point_.recall >= 0.7


def test_the_overview_holds_techniques_and_every_measure_is_defined():
    overview = PAGE[PAGE.index("| You want") : PAGE.index("A phrase is parsed")]
    assert len({parse(phrase) for phrase in re.findall("`(.+?)`", overview)}) > 10
    assert [name for name in MEASURES if f"`{name}`" not in PAGE] == []
