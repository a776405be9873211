import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import graphviz
import numpy as np
import pandas as pd
import pytest
from support import shared_module

import tinygrad_gd as gd
from tinygrad_gd.viz.story import tell

SVG = "{http://www.w3.org/2000/svg}"


def parabola(x):
    square = x**2
    return square - 4 * x


def texts(picture, kind="node"):
    """The lines of text in each node, or edge, of the SVG, by id."""
    groups = ET.fromstring(picture.pipe("svg")).iter(f"{SVG}g")
    return {g.get("id"): [t.text for t in g.iter(f"{SVG}text")] for g in groups if g.get("class") == kind}


def size(picture):
    return [float(n) for n in ET.fromstring(picture.pipe("svg")).get("viewBox").split()[2:]]


def test_each_node_shows_name_op_shape_value_and_gradient():
    picture = gd.draw(parabola, 3.0)
    assert isinstance(picture, graphviz.Digraph)
    assert texts(picture) == {
        "n0": ["x", "parameter · scalar", "value 3", "grad 2"],
        "n2": ["square = x ** 2", "power · scalar", "value 9", "grad 1"],
        "n4": ["4 * x", "multiply · scalar", "value 12", "grad -1"],
        "n5": ["parabola = square - 4 * x", "cost · subtract · scalar", "value -3", "grad 1"],
    }
    assert picture.source == gd.draw(parabola, 3.0).source


def test_local_derivatives_on_edges():
    edges = texts(gd.draw(parabola, 3.0, local=True), "edge")
    found = {key: lines[0].split()[-1] for key, lines in edges.items()}
    assert found == {"n0-n2": "6", "n0-n4": "4", "n2-n5": "1", "n4-n5": "-1"}


def test_steps():
    shown = [texts(gd.draw(parabola, 3.0, step=k))["n0"][-1] for k in range(5)]
    assert shown == ["grad ?", "grad ?", "grad ?", "grad so far -4", "grad 2"]
    for step in (5, -1, 1.5):
        with pytest.raises(gd.Error, match="from 0 to 4"):
            gd.draw(parabola, 3.0, step=step)


def test_slides_are_of_one_size():
    def J(theta, x):
        return np.mean((theta * x - 1) ** 2)

    x = np.arange(9) / 7
    assert gd.draw(parabola, 3.0).steps == 4
    assert len({tuple(size(gd.draw(J, 2.0, x, step=k))) for k in range(gd.draw(J, 2.0, x).steps + 1)}) == 1


def test_a_series_of_parameters_is_read_by_its_labels():
    nodes = texts(gd.draw(lambda p: p["a"] * p.b, pd.Series({"a": 2.0, "b": 3.0})))
    assert [lines[0] for lines in nodes.values()] == ["p", "p['a']", "p.b", "cost = p['a'] * p.b"]


def test_the_caption_speaks_of_another_formula_only_if_the_numbers_differ():
    def J(z):
        return -np.log(1 / (1 + np.exp(-z)))

    assert ["accurate" in gd.draw(J, z).source for z in (1.0, -800.0)] == [False, True]


def test_other_formats_are_refused(tmp_path):
    picture = gd.draw(parabola, 3.0)
    for attempt in lambda: picture.save(tmp_path / "a.tiff"), lambda: picture.pipe("webp"):
        with pytest.raises(gd.Error, match="Use .svg"):
            attempt()
    assert Path(picture.save(tmp_path / "a.gv")).read_text(encoding="utf-8") == picture.source


def test_formats_need_no_dot(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(tmp_path)
    picture = gd.draw(parabola, 3.0)
    for format, start in {"svg": b"<?xml", "png": b"\x89PNG", "pdf": b"%PDF"}.items():
        paths = picture.save(f"a.{format}"), picture.render("b", format=format, cleanup=True)
        for path in (*paths, picture.render(outfile=f"c.{format}")):
            assert Path(path).read_bytes().startswith(start)
    assert "<svg" in picture._repr_mimebundle_()["image/svg+xml"]


@pytest.mark.parametrize(
    "name", ["<b>a</b>", "a&amp;b & c", "\"q\" 'r'", "{a|b}", "\\N \\l \\", "]", "น้ำหนัก", "가중치", "{0}"]
)
def test_names_stay_text(name):
    assert texts(gd.draw(gd.Tensor(1.0, name=name) * 2, step=1))["n0"][0] == name


def test_a_tensor_that_is_no_cost_shows_values_alone():
    assert texts(gd.draw(gd.Tensor([1, 2], name="v") * 2))["n0"][-1] == "value [1, 2]"


def test_bad_subjects():
    with pytest.raises(gd.Error, match="cost function"):
        gd.draw(np.ones(2))
    with pytest.raises(gd.Error, match="must be a scalar"):
        gd.draw(np.sin, np.ones(2))


def test_a_long_loop_is_drawn_once():
    def J(rate):
        level = 1.0
        for _ in range(10_000):
            level = level * rate
        return level / 2

    nodes = list(texts(gd.draw(J, 1.0)).values())
    assert len(nodes) == 4
    assert ["level = level * rate", "multiply · scalar", "last of 10,000 rounds"] in [n[:3] for n in nodes]
    assert nodes[0][-1] == "grad 5000"


def test_a_library_call_is_one_node():
    nodes = list(texts(gd.draw(lambda t: np.polyval(t, 2.0) + 1, [1, 2, 3])).values())
    assert len(nodes) == 3
    assert nodes[1][0] == "np.polyval(t, 2.0)"
    assert not any("rounds" in line for line in nodes[1])


def test_many_parameters_and_many_lines_fold():
    assert len(texts(gd.draw(lambda t: sum(v**2 for v in t.values()), dict.fromkeys(range(300), 1.0)))) < 6
    assert len(texts(gd.draw(sum(gd.Tensor(1.0, name=f"w{k}") ** 2 for k in range(300))))) < 6
    space = {}
    exec("def J(v0):\n" + "".join(f" v{k + 1} = v{k} + 1\n" for k in range(200)) + " return v200", space)
    assert len(texts(gd.draw(space["J"], 1.0))) <= 20


@pytest.mark.parametrize("index", range(18))
def test_everyday_costs(index):
    _, cost, theta, _ = shared_module("cases/everyday_costs.py").COSTS[index]
    np.testing.assert_allclose(tell(cost, (theta,)).gradient, gd.grad(cost)(theta), rtol=1e-9, atol=1e-12)
    picture = gd.draw(cost, theta)
    assert len(texts(picture)) <= 20
    assert size(picture)[0] < 900


def test_exports_are_lazy():
    code = (
        "import sys, tinygrad_gd as gd; gd.grad(abs)(1.0);"
        "assert not {'tinygrad_gd.viz', 'graphviz', 'matplotlib'} & set(sys.modules);"
        "assert 'draw' in dir(gd) and callable(gd.draw) and 'matplotlib' not in sys.modules;"
        "from tinygrad_gd.explain import explain; assert gd.explain is explain"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
