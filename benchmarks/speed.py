"""Time tinygrad_gd beside its peers, check every answer, and print the ratios as Markdown.

    pip install -e ".[peers]" && python benchmarks/speed.py [--only PATTERN] [--chart FILE.png]

Each engine runs in a process of its own, one after another. A ratio is the fastest peer's time over ours.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import sys
import time

import numpy as np
from engines import ENGINES
from rows import all_rows


def seconds(call):
    """The median time of a call over several rounds, after it has warmed up."""

    def per_call(repeats):
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    until = time.perf_counter() + 0.12
    while time.perf_counter() < until:
        once = per_call(1)
    return statistics.median(per_call(max(1, int(0.02 / once))) for _ in range(7 if once < 0.05 else 3))


def summary(answer):
    """A few numbers that depend on every entry of an answer."""
    parts = [np.asarray(part, float).ravel() for part in (answer if isinstance(answer, tuple) else [answer])]
    return [
        float(x)
        for part in parts
        for x in (np.linalg.norm(part), np.abs(part) @ (2 + np.cos(np.arange(len(part)))))
    ]


def work(name, rows):
    """Time one engine, and print a line of JSON for each of its rows."""
    engine = ENGINES[name]()
    if name in ("gd", "gd.jit", "jax.jit"):  # loading the compiler is not part of any row
        warm = ENGINES["gd.jit"]() if name == "gd" else engine
        warm.bind("value_and_grad", lambda t: warm.xp.sum(t * t), [np.ones(3)])()
    for row in rows:
        if name in row.engines:
            try:
                call = row.build(name, engine)
                start = time.perf_counter()
                answer = call()
                first = time.perf_counter() - start
                result = first if row.cold else seconds(call), summary(answer)
            except Exception as error:  # a peer may lack what the row needs
                print(f"{name} can't run {row.name}: {error!r:.100}", file=sys.stderr)
                continue
            print(json.dumps([row.table, row.name, name, *result]), flush=True)


def measure(rows, pattern):
    results = {}
    for name in dict.fromkeys(name for row in rows for name in row.engines):
        command = [sys.executable, "-B", __file__, "--only", pattern, "--engine", name]
        for line in subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines():
            table, row, engine, *result = json.loads(line)
            results[table, row, engine] = result
    return results


def duration(t):
    return f"{t * 1e6:.3g} µs" if t < 0.999e-3 else f"{t * 1e3:.3g} ms" if t < 0.999 else f"{t:.3g} s"


def report(rows, results):
    """Print each table, and give its ratios."""
    ratios, tables = {}, sorted(rows, key=lambda row: [other.table for other in rows].index(row.table))
    for table, group in itertools.groupby(tables, lambda row: row.table):
        group = list(group)
        engines = list(dict.fromkeys(name for row in group for name in row.engines))
        print(f"\n### {table}\n\n| Row | {' | '.join(engines)} | Ratio |\n|{'---|' * (len(engines) + 2)}")
        for row in group:
            ours, *peers = found = [results.get((table, row.name, name)) for name in engines]
            if ours is None or not any(peers):
                sys.exit(f"{table}: {row.name} has no time for us, or none for any peer.")
            for peer in filter(None, peers):
                if row.tolerance and not np.allclose(ours[1], peer[1], rtol=row.tolerance, atol=0):
                    sys.exit(f"{table}: {row.name} has the answers {ours[1]} and {peer[1]}.")
            ratio = min(peer[0] for peer in peers if peer) / ours[0]
            ratios.setdefault(table, []).append(ratio)
            times = " | ".join(duration(result[0]) if result else "–" for result in found)
            print(f"| {row.name} | {times} | {ratio:.2f} |")
    print("\n| Table | Rows | Geometric mean | Worst row | Rows lost |\n|---|---|---|---|---|")
    for table, values in ratios.items():
        mean, lost = statistics.geometric_mean(values), sum(ratio < 1 for ratio in values)
        print(f"| {table} | {len(values)} | {mean:.2f} | {min(values):.2f} | {lost} |")
    return ratios


def chart(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure((7.5, 1 + 0.36 * len(ratios)), layout="constrained")
    ax = figure.subplots()
    for k, values in enumerate(ratios.values()):
        ax.scatter(
            values, [k] * len(values), 16, ["C0" if ratio >= 1 else "C3" for ratio in values], alpha=0.6
        )
        ax.scatter(statistics.geometric_mean(values), k, 260, "black", marker="|")
    ax.axvline(1, color="grey", linewidth=1)
    ax.set(xscale="log", xlabel="times as fast as the fastest peer (dots: rows; bars: geometric means)")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.set_yticks(range(len(ratios)), list(ratios))
    ax.invert_yaxis()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help='a regular expression for "table: row"')
    parser.add_argument("--chart", help="save a chart of the ratios here")
    parser.add_argument("--engine", choices=ENGINES, help="time this engine alone, and print JSON")
    options = parser.parse_args()
    rows = [row for row in all_rows() if re.search(options.only, f"{row.table}: {row.name}")]
    if options.engine:
        return work(options.engine, rows)
    ratios = report(rows, measure(rows, options.only))
    if options.chart:
        chart(ratios, options.chart)


if __name__ == "__main__":
    main()
