"""The example in the manual."""

import re
from pathlib import Path

import pytest

from networks import assert_agree

ROOT = Path(__file__).parents[3]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_the_manuals_example(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.DOTALL)
    exec(code, names := {})
    assert "conv2d + batch_norm + relu" in capsys.readouterr().out
    assert_agree(names["fast"](names["x"]), names["y"])
    assert names["model"][0].weight.grad.any()
