"""Every Python block of the README and the manual runs, page by page, in one namespace."""

import doctest
import re
import runpy

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_of_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for k, (language, text) in enumerate(BLOCK.findall(page.read_text("utf-8"))):
        if language == "python":  # from a file, as a user would run it, so that its source can be found
            path = tmp_path / f"block_{k}.py"
            path.write_text(text, "utf-8")
            exec(compile(text, path, "exec"), names)
        else:
            test = doctest.DocTestParser().get_doctest(text, {}, f"{page.stem}_{k}", str(page), 0)
            test.globs = names
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
            assert not runner.run(test, clear_globs=False).failed


def test_the_reference_is_current():
    script = runpy.run_path(ROOT / "docs/scripts/reference.py")
    assert script["page"]() == (ROOT / "docs/reference.md").read_text("utf-8"), (
        "run docs/scripts/reference.py"
    )
