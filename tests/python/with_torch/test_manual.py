"""The manual's examples that need PyTorch."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

MARKED = re.compile(r"with_torch/test_manual\.py runs it -->\n```python\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/torch.md", "docs/transformers.md", "docs/recurrent.md"])
def test_a_pages_examples_run(page):
    blocks = MARKED.findall(Path(page).read_text())
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], check=True)
