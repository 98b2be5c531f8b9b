"""Solves the problems of src/solvers.rs with CasADi, and IPOPT or SciPy's sparse LU, and prints both."""

import json
import operator
import pathlib
import sys
import time

import casadi as ca
import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import splu


def levenberg_marquardt(block, places, data, start, prior=()):
    """`block` gives the residuals of one row of `data` from the variables at one row of `places`.

    Only that block is differentiated, and the Jacobian is put together by index. This is far quicker to
    set up than a graph of the whole problem. `prior` holds the first variables at zero with these weights.
    """
    own, row = ca.SX.sym("x", places.shape[1]), ca.SX.sym("d", data.shape[1])
    misses = block(own, row)
    slopes = ca.densify(ca.jacobian(misses, own)).T
    values, both = (ca.Function("f", [own, row], out).map(len(data)) for out in ([misses], [misses, slopes]))
    height, held = misses.numel(), np.arange(len(prior))
    rows = np.r_[np.repeat(np.arange(height * len(data)), places.shape[1]), height * len(data) + held]
    columns = np.r_[np.repeat(places, height, axis=0).ravel(), held]
    flat = lambda matrix, tail: np.r_[matrix.full().T.ravel(), tail]

    x, damping = np.array(start), 1e-9
    for step in range(1, 100):
        found, entries = both(x[places].T, data.T)
        residuals = flat(found, x[held] * prior)
        jacobian = sparse.csr_array((flat(entries, prior), (rows, columns)))
        normal, value = (jacobian.T @ jacobian).tocsc(), 0.5 * residuals @ residuals
        while True:
            damped = (normal + sparse.diags_array(damping * normal.diagonal())).tocsc()
            factors = splu(damped, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            trial = x - factors.solve(jacobian.T @ residuals)
            new = 0.5 * np.sum(flat(values(trial[places].T, data.T), trial[held] * prior) ** 2)
            if new <= value * (1 + 1e-12):
                break
            damping *= 100
        x, damping = trial, max(damping / 100, 1e-13)
        if value - new <= 1e-10 * value:
            return new, step


def poses(start, edges, noise):
    def block(x, seen):
        cos, sin, east, north, turn = ca.cos(x[2]), ca.sin(x[2]), x[3] - x[0], x[4] - x[1], x[5] - x[2] - seen[2]
        wrapped = ca.atan2(ca.sin(turn), ca.cos(turn))
        return ca.vertcat(cos * east + sin * north - seen[0], cos * north - sin * east - seen[1], wrapped) / noise

    places = (3 * np.array([edge[:2] for edge in edges])[:, :, None] + np.arange(3)).reshape(-1, 6)
    return levenberg_marquardt(block, places, np.array([edge[2] for edge in edges]), start, 1 / np.array(noise))


def bundle(start, cameras, sightings):
    def block(x, seen):
        axis, point, angle = x[:3], x[9:], ca.norm_2(x[:3])
        along = (1 - ca.cos(angle)) / angle**2 * ca.dot(axis, point)
        moved = ca.cos(angle) * point + ca.sin(angle) / angle * ca.cross(axis, point) + along * axis + x[3:6]
        flat = moved[:2] / moved[2]
        return x[6] * (1 + ca.sumsqr(flat) * (x[7] + ca.sumsqr(flat) * x[8])) * flat - seen

    camera, point = np.array([it[:2] for it in sightings]).T[:, :, None]
    places = np.hstack([9 * camera + np.arange(9), 9 * cameras + 3 * point + np.arange(3)])
    return levenberg_marquardt(block, places, np.array([it[2] for it in sightings]), start)


def ipopt(x, f, g, **numbers):
    options = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
    solver = ca.nlpsol("solver", "ipopt", {"x": x, "f": f, "g": g}, options)
    value = float(solver(**numbers)["f"])
    return value if solver.stats()["success"] else np.nan, solver.stats()["iter_count"]


def swing(intervals, force):
    def rates(state):
        sin, cos = ca.sin(state[1]), ca.cos(state[1])
        push = (knot[4] + 0.3 * sin * (0.5 * state[3] ** 2 + 9.81 * cos)) / (1 + 0.3 * sin**2)
        return ca.vertcat(state[2], state[3], push, -(push * cos + 9.81 * sin) / 0.5)

    knot, step = ca.SX.sym("knot", 5), 1 / intervals
    state = knot[:4]
    for _ in range(2):
        first = rates(state)
        second = rates(state + step / 2 * first)
        third = rates(state + step / 2 * second)
        state = state + step / 6 * (first + 2 * (second + third) + rates(state + step * third))
    # One interval, mapped over the rest, is the quickest form to set up.
    knots, finish = ca.MX.sym("knots", 5, intervals + 1), np.array([1, np.pi, 0, 0, 0])
    gaps = ca.Function("advance", [knot], [state]).map(intervals)(knots[:, :-1]) - knots[:4, 1:]
    upper = np.tile([2, np.inf, np.inf, np.inf, force], (intervals + 1, 1))
    lower = -upper
    for limits in lower, upper:
        limits[0, :4], limits[-1, :4] = 0, finish[:4]
    start = np.linspace(0 * finish, finish, intervals + 1)
    numbers = dict(x0=start.ravel(), lbx=lower.ravel(), ubx=upper.ravel(), lbg=0, ubg=0)
    return ipopt(ca.vec(knots), 2 * step * ca.sumsqr(knots[4, :]), ca.vec(gaps), **numbers)


OPERATIONS = {
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "pow", "neg"]},
    **{name: getattr(ca, name) for name in ["sqrt", "exp", "sin", "cos", "tan"]},
    **{"div": operator.truediv, "recip": lambda a: 1 / a, "ln": ca.log},
}


def graph(problem):
    x = ca.SX.sym("x", len(problem["start"]))
    values = ca.vertsplit(x)
    for name, *operands in problem["steps"]:
        values.append(ca.SX(operands[0]) if name == "const" else OPERATIONS[name](*(values[it] for it in operands)))
    f, *g = (values[it] for it in problem["outputs"])
    names = {"lbx": "lower", "ubx": "upper", "lbg": "constraint_lower", "ubg": "constraint_upper"}
    filled = lambda key: [{"l": -np.inf, "u": np.inf}[key[0]] if it is None else it for it in problem[names[key]]]
    return (x, f, ca.vertcat(*g)), {"x0": problem["start"], **{key: filled(key) for key in names}}


def peer(kind, **problem):
    """What is timed. A list of operations is made a graph first, since no user would write it so."""
    if kind != "registers":
        return lambda: {"poses": poses, "bundle": bundle, "swing": swing}[kind](**problem)
    lines = map(json.loads, pathlib.Path(problem["path"]).read_text().splitlines())
    symbols, numbers = graph(next(it for it in lines if it["name"] == problem["name"]))
    return lambda: ipopt(*symbols, **numbers)


def main():
    print("\n| problem | Curvet, s | steps | peak MiB | peer, s | steps | ratio |\n|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for row in json.loads((pathlib.Path(sys.argv[1]) / "solvers.json").read_text()):
        solve, seconds = peer(**row["problem"]), np.inf
        for _ in range(2):
            began = time.perf_counter()
            value, steps = solve()
            seconds = min(seconds, time.perf_counter() - began)
        # IPOPT relaxes each inequality by 1e-8, which lowers CAMSHAPE's minimum by 2e-4 of itself.
        assert abs(value / row["value"] - 1) < (3e-4 if row["name"] == "CAMSHAPE" else 1e-4), (row["name"], value, row["value"])
        ratios.append(seconds / row["seconds"])
        ours = f"{row['seconds']:.3f} | {row['steps']} | {row['memory']:.0f}"
        print(f"| {row['name']} | {ours} | {seconds:.3f} | {steps} | {ratios[-1]:.1f} |")
    print(f"\nIn geometric mean the peers take {np.exp(np.mean(np.log(ratios))):.1f} times as long.")


if __name__ == "__main__":
    main()
