"""Times JAX on one core on the workloads of src/models/field, and checks Curvet's results against it."""

import os
import pathlib
import sys
import time

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp, sigmoid

jax.config.update("jax_enable_x64", True)


def gmm(x, points, d, k):
    logits, means, logs, lower = jnp.split(x, [k, k + k * d, k + 2 * k * d])
    logs, (columns, rows) = logs.reshape(k, d), np.triu_indices(d, 1)
    factors = jax.vmap(jnp.diag)(jnp.exp(logs)).at[:, rows, columns].set(lower.reshape(k, -1))
    images = jnp.einsum("kij,nkj->nki", factors, points.reshape(-1, 1, d) - means.reshape(k, d))
    scores = logits + logs.sum(1) - 0.5 * (images**2).sum(2)
    return logsumexp(scores, 1).sum() - len(scores) * logsumexp(logits) - 0.5 * (factors**2).sum()


def lstm(x, data, layers, _):
    state, bits = data[: 28 * layers].reshape(layers, 2, 14), data[28 * layers :].reshape(-1, 14)
    weights, ends = x[:-42].reshape(layers, 2, 4, 14), x[-42:].reshape(3, 14)

    def step(state, now):
        signal, states = now * ends[0], []
        for (gains, biases), (hidden, cell) in zip(weights, state):
            gates = jnp.stack([signal, hidden, signal, hidden]) * gains + biases
            cell = cell * sigmoid(gates[0]) + sigmoid(gates[1]) * jnp.tanh(gates[3])
            signal = sigmoid(gates[2]) * jnp.tanh(cell)
            states.append(jnp.stack([signal, cell]))
        return jnp.stack(states), signal

    signals = jax.lax.scan(step, state, bits[:-1])[1] * ends[1] + ends[2]
    return -(bits[1:] * (signals - jnp.log(jnp.exp(signals).sum(1, keepdims=True) + 2))).mean()


def ode(x, _, n):
    rates, h = lambda y: x * jnp.append(1.0, y[:-1]), 0.2

    def step(_, y):
        k1 = rates(y)
        k2 = rates(y + h / 2 * k1)
        k3 = rates(y + h / 2 * k2)
        return y + h / 6 * (k1 + 2 * (k2 + k3) + rates(y + h * k3))

    return jax.lax.fori_loop(0, 10, step, jnp.zeros(n)).sum()


def kmeans(x, points, centres):
    total = lambda x: ((points.reshape(-1, 1, 8) - x.reshape(centres, 8)) ** 2).sum(2).min(1).sum()
    return jnp.concatenate(jax.jvp(jax.grad(total), (x,), (jnp.ones_like(x),)))


def ba(x, data, seen, cameras, points):
    def reprojection(block, pixel):
        axis, relative = block[:3], block[11:14] - block[3:6]
        angle = jnp.sqrt(axis @ axis)
        along = (1 - jnp.cos(angle)) / angle**2 * (axis @ relative) * axis
        turned = jnp.cos(angle) * relative + jnp.sin(angle) / angle * jnp.cross(axis, relative) + along
        flat = turned[:2] / turned[2]
        radius = flat @ flat
        return block[14] * (block[6] * (1 + radius * (block[9] + radius * block[10])) * flat + block[7:9] - pixel)

    views, places, weights = jnp.split(x, [11 * cameras, 11 * cameras + 3 * points])
    index = np.arange(seen)
    blocks = jnp.hstack([views.reshape(-1, 11)[index % cameras], places.reshape(-1, 3)[index % points], weights[:, None]])
    slopes = jax.vmap(jax.jacrev(reprojection))(blocks, data[2:].reshape(-1, 2))
    return jnp.hstack([slopes.reshape(seen, 30), -2 * weights[:, None]]).ravel()


DERIVATIVES = {
    "gmm": jax.grad(gmm),
    "ba": ba,
    "lstm": jax.grad(lstm),
    "ode": jax.grad(ode),
    "lse": jax.grad(lambda x, *_: logsumexp(x)),
    "kmeans": kmeans,
}


def seconds(call):
    began = time.perf_counter()
    call().block_until_ready()
    return time.perf_counter() - began


folder = pathlib.Path(sys.argv[1])
print("\n| workload | JAX, ms | in plain values | first call, ms | gap from Curvet |\n|---|--:|--:|--:|--:|")
for file in sorted(folder.glob("*.answer"), key=lambda file: file.stat().st_mtime_ns):
    read = lambda part: np.fromfile(file.with_suffix(part)) if file.with_suffix(part).exists() else np.zeros(0)
    (kind, *sizes), data = file.stem.split("-"), read(".data")
    sizes = [int(size) for size in sizes + (list(data[:2]) if kind == "ba" else [])]
    derivative, arguments = jax.jit(lambda x, data: DERIVATIVES[kind](x, data, *sizes)), jax.device_put((read(".point"), data))
    first, best, deadline = seconds(lambda: derivative(*arguments)), np.inf, time.perf_counter() + 1
    while time.perf_counter() < deadline:
        best = min(best, seconds(lambda: derivative(*arguments)))
    gap = np.abs(derivative(*arguments) - read(".answer")).max() / np.abs(read(".answer")).max()
    print(f"| {file.stem} | {1e3 * best:.3g} | {best / read('.plain')[0]:.1f} | {1e3 * first:.0f} | {gap:.0e} |", flush=True)
    assert gap < 1e-9
