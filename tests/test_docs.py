"""The manual's Python examples run, each page's in order."""

import os
import re

import pytest

from tests.helpers import ROOT, python

EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(page, tmp_path):
    """In a process of their own, since one of them starts MPI."""
    blocks = [b for b in EXAMPLES[page] if "CLNN_DATA" not in b or os.environ.get("CLNN_DATA")]
    child = python("-c", "\n".join(blocks), cwd=tmp_path)
    assert child.returncode == 0 and child.stdout, child.stderr
    if len(blocks) < len(EXAMPLES[page]):
        pytest.skip("one of its examples needs the public data: set CLNN_DATA")
