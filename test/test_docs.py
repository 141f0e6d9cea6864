"""The docs say what the code does."""

import re
from pathlib import Path

import pytest

from torch_tvcuda import functional
from torch_tvcuda.check.reference import PROMISES, Promise
from torch_tvcuda.extras import EXTRAS

ROOT = Path(__file__).parents[1]


def test_the_reference_gives_every_function_the_promise_that_the_tests_hold():
    table = (ROOT / "docs/reference.md").read_text().split("## Functions")[1].split("\n## ")[0]
    promised = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", table, re.MULTILINE))
    assert promised == {name: str(PROMISES.get(name, Promise())) for name in functional.__all__ if name not in EXTRAS}


@pytest.mark.parametrize("page", ["README.md", "docs/batches.md", "docs/extras.md"])
def test_the_examples_on_a_page_run(page, cpu):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    with cpu.must_launch():
        exec("\n".join(examples), {})
