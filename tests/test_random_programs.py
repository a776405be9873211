import pytest
import random_programs


@pytest.mark.parametrize("seed", range(200))
def test_values_gradients_and_tiers_agree(seed):
    random_programs.check(seed)


def test_a_wrong_rule_is_caught(monkeypatch):
    from tinygrad_gd.ops.elementary import SIN

    monkeypatch.setattr(SIN, "rules", (lambda out, x: 1.001 * (1 - out**2) ** 0.5,))
    with pytest.raises(AssertionError, match="gradient"):
        for seed in range(200):
            random_programs.check(seed)
