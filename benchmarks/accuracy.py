"""How often `minimize` finds the minimum with nothing tuned, beside SciPy's methods at their defaults.

    python benchmarks/accuracy.py [folder with data/ and cases/, by default ../shared]

SciPy is given exact gradients, so the table compares the methods and not their derivatives.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize

import tinygrad_gd as gd

SHARED = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared"
if not (SHARED / "data/nist").exists():
    sys.exit(f"The reference problems are not in {SHARED}. Give the folder that holds data/ and cases/.")
sys.path[:0] = [str(SHARED / "data/nist"), str(SHARED / "cases")]

import everyday_costs  # noqa: E402
import nist  # noqa: E402


def ours(cost, start):
    fit = gd.minimize(cost, start)
    return fit.theta, fit.cost, fit.converged


def scipys(method):
    def solve(cost, start):
        try:
            result = optimize.minimize(gd.value_and_grad(cost), start, jac=True, method=method)
        except (ValueError, ArithmeticError):
            return start, np.inf, False
        return result.x, result.fun, result.success

    return solve


def regressions():
    for name, table in json.loads((SHARED / "data/tables/reference.json").read_text()).items():
        if name.startswith("_"):
            continue
        frame = pd.read_csv(SHARED / "data/tables" / table["file"], **table["read_csv"])
        frame = frame[[*table["features"], table["target"]]].dropna()
        columns = pd.get_dummies(frame[table["features"]], prefix_sep="=").assign(intercept=1)
        X, y = columns[list(table["coef"])].to_numpy(float), frame[table["target"]].to_numpy()
        right = np.array(list(table["coef"].values()))
        if table["kind"] == "ols":
            yield (lambda w, X=X, y=y: np.mean((X @ w - y) ** 2)), right
        else:
            sign = np.where(y == table["positive_class"], 1, -1)
            yield (lambda w, X=X, sign=sign: np.mean(np.logaddexp(0, -sign * (X @ w)))), right


def counts(solve):
    runs = [(p, *solve(p.cost, start)) for p in nist.load_all() for start in p.starts]
    digits = [(nist.digits(theta, p.certified), claimed) for p, theta, _, claimed in runs]
    tables = [nist.digits(solve(cost, 0 * right)[0], right) >= 6 for cost, right in regressions()]
    listed = [case for case in everyday_costs.COSTS if case.minimum is not None]
    reached = [solve(c.cost, c.theta0)[1] <= c.minimum + 1e-6 * abs(c.minimum) for c in listed]
    return [
        f"{sum(found >= 4 for found, _ in digits)} of {len(digits)}",
        str(sum(claimed and found < 2 for found, claimed in digits)),
        f"{sum(tables)} of {len(tables)}",
        f"{sum(reached)} of {len(reached)}",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        "| Method | NIST fits to 4 digits | Claims success with under 2 | Regressions to 1e-6 | "
        "Everyday minima |"
    )
    print("|---|---|---|---|---|")
    solvers = {"`gd.minimize`": ours, "SciPy's BFGS": scipys("BFGS"), "SciPy's L-BFGS-B": scipys("L-BFGS-B")}
    for name, solve in solvers.items():
        print("|", " | ".join([name, *counts(solve)]), "|", flush=True)
