"""The steps as text, in a notebook, and on a page in a real browser."""

import base64
import hashlib
import html
import io
import json
import os
import re
import shutil
import subprocess
import types

import numpy as np
import pytest

import tinygrad_gd as gd

x, y = np.arange(5.0), np.ones(5)


def J(theta, x, y):
    residual = theta[0] + theta[1] * x - y
    return np.mean(residual**2) / 2


def words(lesson):
    return " ".join(str(lesson).split())


def test_each_step_has_its_numbers():
    text = words(gd.explain(lambda x: x**2 - 4 * x, 3))
    assert text.index("Forward pass") < text.index("x ** 2 = 9") < text.index("Backward pass")
    assert "× local ∂(x ** 2)/∂x = 2*x = 6 = contribution 1 × 6 = 6" in text
    assert "add up all 2 ∂cost/∂x = -4 + 6 = 2" in text


def test_names_lines_shapes_and_broadcasting():
    text = words(gd.explain(J, [0, 1], x, y))
    assert f"line {J.__code__.co_firstlineno + 1}: residual = theta[0] + theta[1] * x - y" in text
    assert "∂J/∂residual = [-0.2, 0, 0.2, …], shape (5,)" in text
    assert "theta[0] was broadcast: sum(contribution, axis=0) = 1" in text
    assert "∂J/∂theta = [1, 4]" in text


def test_a_matrix_product_shows_its_rule():
    def cost(w, X):
        return np.sum(X @ w)

    assert "contribution X.T @ upstream = [2, 2, 2]" in words(gd.explain(cost, np.ones(3), np.ones((2, 3))))


def test_where_shows_the_branch_that_it_drops():
    text = words(gd.explain(lambda x: np.sum(np.where(x > 0, x, 0)), [1, -1]))
    assert "= where(x > 0, 1, 0) = [1, 0] = contribution [1, 0]" in text


def test_a_long_expression_gets_a_short_name():
    def cost(h, y):
        return -(y @ np.log(h) + (1 - y) @ np.log(1 - h)) / 2

    text = words(gd.explain(cost, [0.5, 0.5], np.array([0.0, 1.0])))
    assert "v1 = y @ log(h) + (1 - y) @ log(1 - h) = -1.386" in text
    assert "∂(-v1)/∂v1 = -1" in text
    assert "…" not in text


def test_a_notebook_shows_the_parts_without_quotes():
    lesson, printed = gd.explain(J, [0, 1], x, y), io.StringIO()
    lesson.formula._repr_pretty_(types.SimpleNamespace(text=printed.write), False)
    assert printed.getvalue().startswith("∂J/∂theta[0] = mean(residual)\n")
    assert lesson.latex._repr_latex_().startswith(r"$$\begin{aligned}")


def test_a_long_loop_folds():
    def iterate(r):
        state = 0.5
        for _ in range(500):
            state = r * np.sin(state)
        return state

    lesson = gd.explain(iterate, 1.5)
    assert len(str(lesson).splitlines()) < 100
    assert "more steps like these" in str(lesson)
    assert len(lesson.source.splitlines()) < 30


def test_a_notebook_gets_mathematics():
    latex = gd.explain(J, [0, 1], x, y)._repr_markdown_()
    assert r"\frac{\partial\, J}{\partial\, \mathrm{residual}}" in latex
    assert r"\theta" in latex and " ** " not in latex


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numpys_scalars_are_typeset(dtype):
    assert "1.414" in gd.explain(lambda x: x / np.sqrt(dtype(2)), 1.0)._repr_markdown_()


def test_latex_tells_an_entrywise_product_from_a_matrix_product():
    latex = gd.explain(lambda w, X, y: np.sum(y * np.exp(X @ w)), [1, 1], np.eye(2), np.ones(2)).latex
    assert r"{X}^\top \, \left(e^{X \, w} \odot y\right)" in latex


def test_latex_keeps_names_as_text():
    lesson = gd.explain(gd.Tensor(2.0, name=r"a_b $\href{x}%") ** 3)
    for latex in (lesson.latex, lesson._repr_markdown_().replace("$\\begin", "").replace("}$", "")):
        assert r"\href" not in latex
        assert not re.search(r"(?<!\\)[$%]", latex)


def test_bad_input(tmp_path):
    for subject in [(gd.Tensor([1.0, 2.0]) * 2,), (3.0,), (np.sin, [1, 2]), (J,)]:
        with pytest.raises(gd.Error):
            gd.explain(*subject)
    with pytest.raises(gd.Error, match="html"):
        gd.explain(np.sin, 1.0).save(tmp_path / "lesson.pdf")


def test_a_cost_that_ignores_its_parameters(tmp_path):
    lesson = gd.explain(lambda theta: 3.0, [1, 2])
    assert lesson.formula == "zeros(2)"
    assert "∂cost/∂theta = [0, 0]" in str(lesson)
    assert lesson.save(tmp_path / "flat.html").exists()


def test_the_page_loads_nothing(tmp_path):
    page = gd.explain(J, [0, 1], x, y).save(tmp_path / "lesson.html").read_text(encoding="utf-8")
    assert "default-src 'none'" in page
    assert not re.search(r"\b(src|href)=|url\(|@import", page)


DRIVER = """
const seen = [], look = () => seen.push({
  card: [...document.querySelectorAll("section:not([hidden])")].map((c) => c.textContent).join("|"),
  nodes: [...document.querySelectorAll(".node.lit")].map((n) => n.textContent).join("|"),
  line: document.querySelector("#source .lit code")?.textContent.trim(),
  images: document.images.length,
});
const press = (key) => document.dispatchEvent(new KeyboardEvent("keydown", { key }));
look();
for (const action of %s) {
  action[0] === "#" ? document.querySelector(action).click() : press(action);
  look();
}
document.title = JSON.stringify(seen);
"""


def browse(lesson, actions, folder):
    """What the page shows at first, and after each click or key."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        (pytest.fail if os.environ.get("REQUIRE_SHARED") else pytest.skip)("needs chromium on the PATH")
    file, driver = lesson.save(folder / "lesson.html"), DRIVER % json.dumps(actions)
    digest = base64.b64encode(hashlib.sha256(driver.encode()).digest()).decode()
    page = file.read_text(encoding="utf-8").replace("script-src", f"script-src 'sha256-{digest}'", 1)
    file.write_text(page.replace("</body>", f"<script>{driver}</script></body>"), encoding="utf-8")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom"
    )
    command = [browser, *flags.split(), f"--user-data-dir={folder / 'profile'}"]
    command += ["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0)
    dom = subprocess.run([*command, file.as_uri()], capture_output=True, encoding="utf-8", timeout=120).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))


def test_the_page_steps_by_button_and_key(tmp_path):
    actions = ["ArrowLeft", "#next", "#back", *["ArrowRight"] * 14, "ArrowLeft", "End", "ArrowRight", "Home"]
    seen = browse(gd.explain(J, [0, 1], x, y), actions, tmp_path)
    assert seen[0] == seen[1] == seen[3] == seen[-1] != seen[2]
    assert all("|" not in view["card"] for view in seen)
    made, back = seen[3 + 7], seen[3 + 14]
    assert made["card"].startswith("residual") and "residual" in made["nodes"]
    assert made["line"] == "residual = theta[0] + theta[1] * x - y"
    assert back["card"].startswith("Step 3: from residual ** 2 back to residual")
    assert "2*residual" in back["card"] and "|" in back["nodes"]
    assert back["line"] == "return np.mean(residual**2) / 2"
    assert seen[3 + 15] == seen[3 + 13]
    assert "mean(residual * x)" in seen[-2]["card"]


def test_names_stay_text_on_the_page(tmp_path):
    name = '</script><img src=x> & "$title" น้ำ'
    seen = browse(gd.explain(gd.Tensor(2.0, name=name) ** 3), [], tmp_path)
    assert seen[0]["card"].startswith(name)
    assert seen[0]["images"] == 0
