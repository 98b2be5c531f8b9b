"""Draws the README's chart from the table of the field's workloads in docs/performance.md."""

import pathlib
import re

import matplotlib.pyplot as plt
import numpy as np

docs = pathlib.Path(__file__).resolve().parents[2] / "docs"
section = (docs / "performance.md").read_text().split("## The field's workloads")[1].split("\n## ")[0]
names, ours, theirs = zip(*re.findall(r"^\| (\S+) \| [\d.]+ \| ([\d.]+)[^|]*\| ([\d.]+) \|", section, re.M))

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "curvet", "font.size": 9})
figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
for label, costs, shift, colour in [("Curvet, plain loops", ours, -0.2, "#0072B2"), ("JAX, jitted arrays", theirs, 0.2, "#E69F00")]:
    bars = axes.bar(np.arange(len(names)) + shift, np.array(costs, float), 0.4, label=label, color=colour)
    axes.bar_label(bars, costs, fontsize=8)
axes.set_xticks(range(len(names)), [name.replace("-", "\n", 1) for name in names])
axes.set_title("A derivative's time over the plain function's, on one thread, where Curvet was tuned (lower is better)")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig(docs / "benchmark.svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
