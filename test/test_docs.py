"""The docs say what the code does."""

import re
from pathlib import Path

import pytest

from torch_tvcuda import functional
from torch_tvcuda.check.reference import PROMISES, Promise
from torch_tvcuda.operations.records import OWN_OPERATIONS

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/*.md"))


def test_the_reference_gives_every_function_the_promise_that_the_tests_hold():
    table = (ROOT / "docs/reference.md").read_text().split("## Functions")[1].split("\n## ")[0]
    promised = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", table, re.MULTILINE))
    assert promised == {
        name: str(PROMISES.get(name, Promise())) for name in functional.__all__ if name not in OWN_OPERATIONS
    }


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{page.name}" for page in PAGES if "```python" in page.read_text())]
)
def test_the_examples_on_a_page_run(page, cpu, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    with cpu.must_launch():
        exec("\n".join(examples), {})


def test_the_guide_shows_what_explain_prints(capsys):
    guide = (ROOT / "docs/guide.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), {})
    assert re.search(r"```\n(2 launches.*?)```", guide, re.DOTALL)[1] in capsys.readouterr().out
