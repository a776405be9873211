import runpy

import pytest
from support import ROOT


def test_the_page_of_supported_functions_is_current():
    script = runpy.run_path(str(ROOT / "docs/scripts/functions.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    if script["VERSIONS"] not in written:
        pytest.skip("the page lists the names of other versions of NumPy and SciPy")
    assert written == script["page"](), "run `python docs/scripts/functions.py`"
