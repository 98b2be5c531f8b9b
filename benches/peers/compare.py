"""Runs every engine on every workload, checks that they agree, and prints the tables.

Each engine is a process of its own. It writes its results to a folder and prints the time of its
first call. Then it answers the requests "gradient", "second" and "memory", a line each.
"""

import pathlib
import subprocess
import sys
import tempfile

import numpy as np

# The peers of each workload.
WORKLOADS = {
    "paper-step": ["jax"],
    "paper": ["jax", "echidna", "hand"],
    "digits": ["jax", "hand"],
    "large": ["jax"],
    "rosenbrock-1000": ["jax", "casadi", "echidna", "hand"],
    "rosenbrock-100000": ["jax", "casadi", "echidna", "hand"],
    "logistic-loops": ["jax", "casadi", "echidna", "hand"],
    "logistic-arrays": ["jax", "hand"],
    "springs": ["jax", "casadi", "echidna", "hand"],
    "lotka-volterra": ["jax", "casadi", "echidna", "hand"],
    "flipping-branch": ["echidna"],
    "fresh-branches": ["echidna"],
    "minimal-surface": ["echidna"],
    "mixture": ["echidna"],
    "sinusoids": ["echidna"],
}
PEERS = ["jax", "casadi", "echidna", "hand"]
KINDS = ["gradient", "second"]
ROUNDS = 7


def start(binary, engine, workload, folder):
    program = [sys.executable, "python_peers.py"] if engine in ("jax", "casadi") else [binary]
    folder.mkdir()
    process = subprocess.Popen([*program, engine, workload, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return process, float(process.stdout.readline())


def ask(process, request):
    print(request, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def check_agreement(workload, folder):
    tolerance = 1e-4 if workload == "large" else 1e-9
    for engine in WORKLOADS[workload]:
        files = list((folder / engine).iterdir())
        assert len(files) == 2, f"{engine} gave no results for {workload}"
        for file in files:
            theirs, ours = np.fromfile(file), np.fromfile(folder / "curvet" / file.name)
            gap = np.abs(theirs - ours).max() / np.abs(ours).max()
            assert gap <= tolerance, f"{engine} and curvet differ by {gap:.1e} in the {file.name} of {workload}"


def measure(binary, workload):
    """For each engine: seconds a call of each kind, seconds for the first call, and peak bytes."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        engines = {engine: start(binary, engine, workload, folder / engine) for engine in ["curvet", *WORKLOADS[workload]]}
        check_agreement(workload, folder)
    # The engines take turns, so that a noisy spell falls on all of them.
    rounds = [{(engine, kind): ask(process, kind) for engine, (process, _) in engines.items() for kind in KINDS} for _ in range(ROUNDS)]
    results = {}
    for engine, (process, first) in engines.items():
        results[engine] = {kind: min(times[engine, kind] for times in rounds) for kind in KINDS}
        results[engine].update(first=first, memory=ask(process, "memory"))
        process.communicate()
    return results


def figure(number):
    return np.format_float_positional(number, precision=3, fractional=False, trim="-")


def speed_row(workload, results):
    ours = results["curvet"]
    cells = [" / ".join(figure(1e6 * ours[kind]) for kind in KINDS)]
    for peer in PEERS:
        ratios = [results[peer][kind] / ours[kind] for kind in KINDS if peer in results]
        cells.append(" / ".join(f"{ratio:.{1 if ratio >= 2 else 2}f}" for ratio in ratios))
    return cells


def start_row(results):
    cell = lambda result: f"{figure(1e3 * result['first'])} / {result['memory'] / 2**20:.1f}"
    return [cell(results[engine]) if engine in results else "" for engine in ["curvet", *PEERS[:-1]]]


def main(binary, *filters):
    chosen = [name for name in WORKLOADS if not filters or any(part in name for part in filters)]
    if not chosen:
        sys.exit(f"no workload matches: they are {', '.join(WORKLOADS)}")
    print("Gradient / second order: Curvet's microseconds, then each peer's time over Curvet's.\n")
    print("| workload | Curvet, µs | JAX | CasADi | echidna | by hand |\n|---|--:|--:|--:|--:|--:|")
    measured = {}
    for workload in chosen:
        measured[workload] = measure(binary, workload)
        print("|", " | ".join([workload, *speed_row(workload, measured[workload])]), "|", flush=True)
    print("\nFirst gradient in ms / peak memory in MiB.\n")
    print("| workload | Curvet | JAX | CasADi | echidna |\n|---|--:|--:|--:|--:|")
    for workload, results in measured.items():
        print("|", " | ".join([workload, *start_row(results)]), "|")


main(*sys.argv[1:])
