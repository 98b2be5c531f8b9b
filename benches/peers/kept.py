"""Runs the controller of src/kept.rs with CasADi and a warm-started IPOPT, and prints both."""

import json
import pathlib
import sys
import time
from typing import Any

import casadi as ca
import numpy as np

INTERVAL, AXLES = 0.1, 2.7


def controller(horizon: int, options: dict[str, Any]) -> Any:
    """The problem of examples/common/steering.rs. Its parameter is the present state."""
    stages, now = ca.SX.sym("stages", 6, horizon), ca.SX.sym("now", 4)
    pedal, wheel, east, north, _, speed = ca.vertsplit(stages)

    def rates(state: Any) -> Any:
        heading, pace = state[2, :], state[3, :]
        return ca.vertcat(pace * ca.cos(heading), pace * ca.sin(heading), pace * ca.tan(wheel) / AXLES, pedal)

    before = ca.horzcat(now, stages[2:, :-1])
    gaps = stages[2:, :] - before - INTERVAL * rates(before + INTERVAL / 2 * rates(before))
    cost = ca.sumsqr(north - 4 * ca.sin(east / 8)) + 0.5 * ca.sumsqr(speed - 10)
    problem = {
        "x": ca.vec(stages),
        "p": now,
        "f": cost + 0.1 * ca.sumsqr(pedal) + ca.sumsqr(wheel),
        "g": ca.veccat(gaps, speed**2 * ca.tan(wheel) / AXLES),
    }
    settings = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", **options}}
    return ca.nlpsol("solver", "ipopt", problem, settings)


def warm_ipopt(solves: list[dict[str, Any]], barrier: float) -> tuple[float, float]:
    """The mean seconds and steps of each solve after the first, with no set-up."""
    horizon = len(solves[0]["start"]) // 6
    upper, most = np.tile([2, 0.4, *[np.inf] * 4], horizon), np.r_[np.zeros(4 * horizon), np.full(horizon, 4)]
    limits = {"lbx": ca.DM(-upper), "ubx": ca.DM(upper), "lbg": ca.DM(-most), "ubg": ca.DM(most)}
    pushes = {f"warm_start_{name}_push": 1e-8 for name in ["bound", "slack_bound", "mult_bound"]}
    solver = controller(horizon, {"warm_start_init_point": "yes", "mu_init": barrier, **pushes})
    last = controller(horizon, {})(x0=solves[0]["start"], p=solves[0]["state"], **limits)
    seconds, steps = [], []
    for solve in solves[1:]:
        start, state = ca.DM(solve["start"]), ca.DM(solve["state"])
        began = time.perf_counter()
        last = solver(x0=start, p=state, lam_x0=last["lam_x"], lam_g0=last["lam_g"], **limits)
        seconds.append(time.perf_counter() - began)
        steps.append(solver.stats()["iter_count"])
        assert solver.stats()["success"] and abs(float(last["f"]) / solve["value"] - 1) < 1e-5
    return float(np.mean(seconds)), float(np.mean(steps))


def main() -> None:
    rows = json.loads((pathlib.Path(sys.argv[1]) / "kept.json").read_text())
    rounds = rows["control"]
    kept, fresh = np.min([it["seconds"] for it in rounds], axis=0)
    kept_steps, fresh_steps = rounds[0]["steps"]
    peer, peer_steps = min(warm_ipopt(it["solves"], barrier) for it in rounds for barrier in [1e-3, 1e-5, 1e-7, 1e-9])
    print("\n| problem | kept, ms | steps | fresh, ms | steps | kept over fresh | warm IPOPT, ms | steps |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    ours = f"{1e3 * kept:.2f} | {kept_steps:.1f} | {1e3 * fresh:.2f} | {fresh_steps:.1f} | {kept / fresh:.2f}"
    print(f"| predictive control | {ours} | {1e3 * peer:.2f} | {peer_steps:.1f} |")
    kept, fresh = np.min(rows["peaks"], axis=0)
    print(f"| a peak | {1e3 * kept:.3f} | | {1e3 * fresh:.3f} | | {kept / fresh:.2f} | | |")


if __name__ == "__main__":
    main()
