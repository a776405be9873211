import subprocess
import sys

import pytest
from support import ROOT


def test_the_page_of_supported_functions_is_current(tmp_path):
    """In a process of its own, since other tests add to the table."""
    subprocess.run([sys.executable, ROOT / "docs/scripts/functions.py", tmp_path / "page.md"], check=True)
    fresh, written = (path.read_text("utf-8") for path in (tmp_path / "page.md", ROOT / "docs/functions.md"))
    if fresh.partition("The names are those of")[2].splitlines()[0] not in written:
        pytest.skip("the page lists the names of other versions of NumPy and SciPy")
    assert written == fresh, "run `python docs/scripts/functions.py`"
