"""JAX and CasADi on the workloads of src/workloads.rs. compare.py describes the protocol.

Each engine gives a call for a gradient, a maker of the call for a gradient with a product, and the
names of their results. A call takes the index of a point.
"""

import resource
import sys
import time

import numpy as np

ENGINE, WORKLOAD, FOLDER = sys.argv[1:]
NETWORKS = {"paper": ([2, 10, 10, 4], 10), "digits": ([64, 32, 10], 32), "large": ([784, 512, 512, 10], 256)}
SCAN_STEPS = 1000

if ENGINE == "jax":
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", WORKLOAD != "large")
    jnp.zeros(1).block_until_ready()
else:
    import casadi


def scattered(length, seed):
    index = np.arange(length, dtype=float)
    return np.sin(index * index * 0.731 + seed)


def points(length, size=1.0, center=0.0):
    return [center + size * scattered(length, seed) for seed in (1, 2)], scattered(length, 3)


def rosenbrock(x, total):
    return total(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def runge_kutta(p, prey, hunters, dt=0.01):
    def rates(u, v):
        meetings = u * v
        return p[0] * u - p[1] * meetings, p[3] * meetings - p[2] * v

    k1 = rates(prey, hunters)
    k2 = rates(prey + dt / 2 * k1[0], hunters + dt / 2 * k1[1])
    k3 = rates(prey + dt / 2 * k2[0], hunters + dt / 2 * k2[1])
    k4 = rates(prey + dt * k3[0], hunters + dt * k3[1])
    return [y + dt / 6 * (a + 2 * (b + c) + d) for y, a, b, c, d in zip((prey, hunters), k1, k2, k3, k4)]


def objective_inputs():
    if WORKLOAD.startswith("rosenbrock"):
        return points(int(WORKLOAD.split("-")[1]))
    return {"springs": points(300), "lotka-volterra": points(4, 0.1, 1.0)}.get(WORKLOAD) or points(20)


FEATURES, SIGNS = scattered(20_000, 4).reshape(1000, 20), np.sign(scattered(1000, 5))


def jax_objective(x):
    if WORKLOAD.startswith("rosenbrock"):
        return rosenbrock(x, jnp.sum)
    if WORKLOAD.startswith("logistic"):
        return jax.nn.softplus(-SIGNS * (FEATURES @ x)).sum()
    if WORKLOAD == "springs":
        squares = ((x.reshape(100, 1, 3) - x.reshape(1, 100, 3)) ** 2).sum(-1)
        return 0.5 * ((jnp.sqrt(squares + np.eye(100)) - 1) ** 2).sum()

    def advance(state, _):
        state = runge_kutta(x, *state)
        return state, (state[0] - 1) ** 2

    return jax.lax.scan(advance, [jnp.array(2.0), jnp.array(1.0)], length=1000)[1].sum()


def jax_calls(names, gradient, second, xs, v, *data):
    gradient, second = jax.jit(gradient), jax.jit(second)
    xs, v, data = jax.device_put((xs, v, data))
    wait = jax.block_until_ready if isinstance(v, list) else lambda result: result.block_until_ready()
    return lambda at: wait(gradient(xs[at], *data)), lambda: lambda at: wait(second(xs[at], v, *data)[1]), names


def jax_network():
    sizes, batch = NETWORKS[WORKLOAD.removesuffix("-step")]
    shapes = [shape for rows, columns in zip(sizes, sizes[1:]) for shape in [(rows, columns), (columns,)]]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    kind = np.float32 if WORKLOAD == "large" else np.float64
    tree = lambda flat: [part.reshape(shape).astype(kind) for part, shape in zip(np.split(flat, ends[:-1]), shapes)]
    xs, v = points(ends[-1], sizes[0] ** -0.5)
    batches = SCAN_STEPS if WORKLOAD == "paper-step" else 1
    inputs = scattered(batches * batch * sizes[0], 4).reshape(batches, batch, -1).astype(kind)
    targets = np.eye(sizes[-1], dtype=kind)[np.arange(batches * batch) % sizes[-1]].reshape(batches, batch, -1)

    def logits(w, units):
        for layer in range(0, len(w), 2):
            units = (jnp.tanh(units) if layer else units) @ w[layer] + w[layer + 1]
        return units

    def gradient(w, inputs, targets):
        return jax.grad(lambda w: -(targets * jax.nn.log_softmax(logits(w, inputs))).sum())(w)

    def second(w, v, inputs, targets):
        z, push = jax.linearize(lambda w: logits(w, inputs), w)
        pull, p, moved = jax.linear_transpose(push, w), jax.nn.softmax(z), push(v)
        return pull(p - targets)[0], pull(p * (moved - (p * moved).sum(1, keepdims=True)))[0]

    if batches == 1:
        return jax_calls(["gradient", "gauss-newton"], gradient, second, [tree(x) for x in xs], tree(v), inputs[0], targets[0])

    def descend(w, *batches):
        step = lambda w, batch: (jax.tree.map(lambda w, g: w - 0.001 * g, w, gradient(w, *batch)), None)
        return jax.lax.scan(step, w, batches)[0]

    def sam(w, v, *batches):
        def step(state, batch):
            w, v = state
            v = jax.tree.map(lambda v, g, gv: 0.5 * (v - 0.001 * gv) - 0.001 * g, v, *second(w, v, *batch))
            return (jax.tree.map(jnp.add, w, v), v), None

        return jax.lax.scan(step, (w, v), batches)[0][::-1]

    return jax_calls(["descent", "sam"], descend, sam, [tree(x) for x in xs], tree(0 * v), inputs, targets)


def jax_engine():
    if WORKLOAD.removesuffix("-step") in NETWORKS:
        return jax_network()
    # With four inputs and a long loop, forward mode is JAX's faster way.
    gradient = jax.jacfwd(jax_objective) if WORKLOAD == "lotka-volterra" else jax.grad(jax_objective)
    return jax_calls(["gradient", "hessian"], gradient, lambda x, v: jax.jvp(gradient, (x,), (v,)), *objective_inputs())


def casadi_objective(x):
    if WORKLOAD.startswith("rosenbrock"):
        return rosenbrock(x, casadi.sum1)
    if WORKLOAD.startswith("logistic"):
        return casadi.sum1(casadi.log1p(casadi.exp(-SIGNS * casadi.mtimes(FEATURES, x))))
    if WORKLOAD == "springs":
        first, second = (3 * indices for indices in np.tril_indices(100, -1))
        squares = sum((x[(first + axis).tolist()] - x[(second + axis).tolist()]) ** 2 for axis in range(3))
        return casadi.sumsqr(casadi.sqrt(squares) - 1)
    state, total = [2.0, 1.0], 0
    for _ in range(1000):
        state = runge_kutta(x, *state)
        total += (state[0] - 1) ** 2
    return total


def casadi_engine():
    xs, v = objective_inputs()
    x, direction = casadi.SX.sym("x", len(v)), casadi.SX.sym("v", len(v))
    gradient = casadi.gradient(casadi_objective(x), x)

    def buffered(*outputs):
        """Evaluates in place, with no conversion of arguments."""
        buffer, evaluate = casadi.Function("f", [x, direction], outputs).buffer()
        results, views = [np.zeros(len(v)) for _ in outputs], [memoryview(point) for point in xs]
        buffer.set_arg(1, memoryview(v))
        for index, result in enumerate(results):
            buffer.set_res(index, memoryview(result))
        return lambda at: (buffer.set_arg(0, views[at]), evaluate(), results[-1])[2]

    return buffered(gradient), lambda: buffered(gradient, casadi.jtimes(gradient, x, direction)), ["gradient", "hessian"]


def seconds_a_call(call):
    """The best of several short runs, which alternate between the points."""
    best, calls, deadline = np.inf, 2, time.perf_counter() + 0.15
    while time.perf_counter() < deadline:
        began = time.perf_counter()
        for index in range(calls):
            call(index & 1)
        elapsed = time.perf_counter() - began
        best, calls = min(best, elapsed / calls), calls * (2 if elapsed < 1e-3 else 1)
    return best / (SCAN_STEPS if WORKLOAD == "paper-step" else 1)


def peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main():
    idle, began = peak_bytes(), time.perf_counter()
    gradient, make_second, names = jax_engine() if ENGINE == "jax" else casadi_engine()
    gradient(0)
    first = time.perf_counter() - began
    calls = {"gradient": gradient, "second": make_second()}
    for name, call in zip(names, calls.values()):
        result = call(1)
        np.concatenate([np.ravel(part) for part in result] if isinstance(result, list) else [result]).astype(float).tofile(f"{FOLDER}/{name}")
    print(first, flush=True)
    for request in map(str.strip, sys.stdin):
        print(peak_bytes() - idle if request == "memory" else seconds_a_call(calls[request]), flush=True)


main()
