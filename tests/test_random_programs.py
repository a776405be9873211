import numpy as np
import pytest
import random_programs

from tinygrad_gd.ops.elementary import COS


@pytest.mark.parametrize("seed", range(200))
def test_values_gradients_and_tiers_agree(seed):
    random_programs.check(seed)


def test_a_slightly_wrong_rule_is_caught(monkeypatch):
    cost = random_programs.define("def cost(theta, x, y):\n    return weighed(np.cos(theta))", "<program>")
    program = random_programs.Program("", cost, [[np.ones(3)] * 3])
    monkeypatch.setattr(random_programs, "generate", lambda seed: program)
    monkeypatch.setattr(COS, "rules", (lambda out, x: -1.001 * np.sin(x),))
    with pytest.raises(AssertionError, match="gradient"):
        random_programs.check(1)
