import runpy

import nbclient
import nbformat
from support import ROOT

NOTEBOOK = ROOT / "examples" / "tutorial.ipynb"
PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")

# What the text claims, against closed forms.
CLAIMS = """
design = np.column_stack([np.ones_like(x), x])
slope_and_height = np.polyfit(z, y, 1)
assert np.allclose(standard.theta, slope_and_height[::-1], rtol=2e-3)
assert np.isclose(rates["1 / L"], 1 / np.linalg.eigvalsh(design.T @ design / len(x))[-1])
assert [run.cost < run.history.cost[0] for run in fits.values()] == [True, True, True, False]
assert np.allclose([shaken.theta, stuck.theta], np.sort(np.roots([4, 0, -8, 2]))[[0, 2]], atol=0.2)
assert np.isclose(best.theta, 5) and np.allclose(fit.theta, [1, 2])
assert gd.check_gradient(J, [0, 0], x, y, against=by_hand)
"""


def test_the_notebook_and_the_images_go_with_the_page():
    script = runpy.run_path(str(ROOT / "docs" / "scripts" / "pictures.py"))
    assert nbformat.read(NOTEBOOK, 4).cells == script["notebook"](PAGE).cells, "run docs/scripts/pictures.py"
    assert all((ROOT / "docs" / "images" / name).exists() for name in script["IMAGE"].findall(PAGE))


def test_the_notebook_runs_and_shows_each_picture_once(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.chdir(tmp_path)
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells += map(nbformat.v4.new_code_cell, [CLAIMS, "gd.animate(fit, kind='cost', frames=2)"])
    nbclient.execute(notebook)
    shown = [
        kind for cell in notebook.cells for out in cell.get("outputs", ()) for kind in out.get("data", ())
    ]
    assert shown.count("image/png") + shown.count("image/svg+xml") == PAGE.count("](images/")
    (film,) = notebook.cells[-1].outputs
    assert "image/gif" in film.data["text/html"]
