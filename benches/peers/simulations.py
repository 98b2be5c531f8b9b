"""Takes the gradients of src/simulations/ with diffrax, CasADi's CVODES and SciPy, and prints them all."""

import json
import pathlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import casadi as ca
import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.sparse.linalg

jax.config.update("jax_enable_x64", True)

Gradient = Callable[[Any], Any]
Rates = Callable[[Any, Any], list[Any]]


def robertson(k: Any, y: Any) -> list[Any]:
    made, paired, undone = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [undone - made, made - paired - undone, paired]


def predators(k: Any, y: Any) -> list[Any]:
    return [y[0] * (k[0] - k[1] * y[1]), y[1] * (k[3] * y[0] - k[2])]


def seconds_a_call(gradient: Gradient, x: Any) -> float:
    def once(turn: int) -> float:
        began = time.perf_counter()
        np.asarray(gradient(x + 1e-6 * turn))
        return time.perf_counter() - began

    return min(once(turn) for turn in range(int(np.clip(0.5 / min(once(0), once(1)), 3, 200))))


def cvodes(rates: Rates, row: dict[str, Any], is_forward: bool, tolerance: float) -> Gradient:
    y, p = ca.SX.sym("y", len(row["start"])), ca.SX.sym("p", len(row["k"]))
    system = {"x": y, "p": p, "ode": ca.vertcat(*rates(ca.DM(row["k"]) * ca.exp(p), y))}
    options: dict[str, Any] = {"reltol": tolerance, "abstol": 1e-6 * tolerance, "max_num_steps": 10**6}
    if rates is predators:
        options |= {"linear_multistep_method": "adams", "nonlinear_solver_iteration": "functional"}
    solver = ca.integrator("solver", "cvodes", system, 0, row["times"][1:], options)
    x = ca.MX.sym("x", len(row["k"]))
    loss = ca.sumsqr(ca.log(solver(x0=row["start"], p=x)["xf"]))
    slopes = ca.jtimes(loss, x, ca.MX.eye(x.numel())) if is_forward else ca.gradient(loss, x)
    function = ca.Function("gradient", [x], [slopes])
    return lambda x: function(x).full().ravel()


def with_diffrax(rates: Rates, row: dict[str, Any], is_forward: bool, tolerance: float) -> Gradient:
    times = jnp.array(row["times"])

    def loss(x: Any) -> Any:
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda _, y, k: jnp.stack(rates(k, y))),
            diffrax.Kvaerno5() if rates is robertson else diffrax.Tsit5(),
            times[0],
            times[-1],
            None,
            jnp.array(row["start"]),
            jnp.array(row["k"]) * jnp.exp(x),
            saveat=diffrax.SaveAt(ts=times[1:]),
            stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=1e-6 * tolerance),
            adjoint=diffrax.ForwardMode() if is_forward else diffrax.RecursiveCheckpointAdjoint(),
        )
        return jnp.sum(jnp.log(solution.ys) ** 2)

    gradient: Gradient = jax.jit(jax.jacfwd(loss) if is_forward else jax.grad(loss))
    return gradient


def compare(name: str, rates: Rates, row: dict[str, Any]) -> None:
    origin = np.zeros(len(row["k"]))
    exact = cvodes(rates, row, True, 1e-13)(origin)

    def error(gradient: Any) -> float:
        return float(np.abs(np.asarray(gradient) - exact).max() / np.abs(exact).max())

    def as_accurate(peer: Callable[..., Gradient]) -> Iterator[float]:
        """For each mode, the time at the loosest tolerance whose error is at most three times Curvet's."""
        for is_forward in [True, False]:
            for tolerance in 10.0 ** -np.arange(6, 13):
                gradient = peer(rates, row, is_forward, tolerance)
                try:
                    if error(gradient(origin)) <= 3 * error(row["gradient"]):
                        yield seconds_a_call(gradient, origin)
                        break
                except RuntimeError:
                    continue

    plain, value, gradient = row["seconds"]
    peers = [min(as_accurate(peer), default=np.nan) for peer in [with_diffrax, cvodes]]
    times = " | ".join(f"{1e3 * it:.3g}" for it in [plain, value, gradient, *peers, row["first"]])
    print(f"| {name} | {error(row['gradient']):.0e} | {gradient / plain:.1f} | {times} |")


def by_scipy(side: int) -> Gradient:
    cells = np.arange(side * side).reshape(side, side)
    a, b = np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()], np.r_[cells[:, 1:].ravel(), cells[1:].ravel()]
    edge = np.r_[cells[0], cells[-1], cells[:, 0], cells[:, -1]]
    places, n = (np.r_[a, b, a, b, edge], np.r_[a, b, b, a, edge]), cells.size

    def gradient(x: Any) -> Any:
        k = np.exp(x)
        faces = 0.5 * (k[a] + k[b])
        matrix = scipy.sparse.csc_array((np.r_[faces, faces, -faces, -faces, 2 * k[edge]], places))
        factors = scipy.sparse.linalg.splu(matrix, permc_spec="MMD_AT_PLUS_A")
        u = factors.solve(np.full(n, 1 / n))
        weights = factors.solve(2 * u, "T")
        across = 0.5 * (weights[a] - weights[b]) * (u[a] - u[b])
        return -k * np.bincount(np.r_[a, b, edge], np.r_[across, across, 2 * weights[edge] * u[edge]])

    return gradient


def main() -> None:
    rows = json.loads((pathlib.Path(sys.argv[1]) / "simulations.json").read_text())
    print("\n| equation | error | gradient over plain | plain, ms | value | gradient | diffrax | CVODES | first call |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    compare("Robertson's kinetics", robertson, rows["robertson"])
    compare("predators and prey", predators, rows["predators"])
    print("\n| grid | gradient over value | gradient, ms | SciPy | first call | peak, MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for row in rows["poisson"]:
        side, (value, gradient) = row["side"], row["seconds"]
        peer, x = by_scipy(side), np.sin(np.arange(side * side))
        assert np.abs(peer(x) - row["gradient"]).max() <= 1e-9 * np.abs(row["gradient"]).max()
        times = " | ".join(f"{1e3 * it:.3g}" for it in [gradient, seconds_a_call(peer, x), row["first"]])
        print(f"| {side} x {side} | {gradient / value:.2f} | {times} | {row['peak'] / 2**20:.0f} |")


if __name__ == "__main__":
    main()
