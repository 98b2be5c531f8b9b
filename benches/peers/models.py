"""Checks the likelihoods of src/models/statistics.rs, and their gradients, against JAX."""

import pathlib
import sys

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def gaussian_process(p, places, seen):
    amplitude, length, noise = jnp.exp(p)
    distances = (places[:, None] - places) / length
    lower = jnp.linalg.cholesky(amplitude**2 * jnp.exp(-0.5 * distances**2) + noise**2 * jnp.eye(len(places)))
    white = jax.scipy.linalg.solve_triangular(lower, seen, lower=True)
    return 0.5 * white @ white + jnp.log(jnp.diag(lower)).sum()


def laplace(p, features, counts):
    """JAX differentiates through the iterations, so this shares no rule with `root`."""
    features, counts = features.reshape(-1, 20), counts.reshape(-1, 20)

    def joint(u):
        levels = p[0] + p[1] * features + u[:, None]
        return (0.5 * (u / jnp.exp(p[2])) ** 2 + p[2]).sum() + (jnp.exp(levels) - counts * levels).sum()

    newton = lambda _, u: u - jnp.linalg.solve(jax.hessian(joint)(u), jax.grad(joint)(u))
    mode = jax.lax.fori_loop(0, 20, newton, jnp.zeros(len(features)))
    return joint(mode) + 0.5 * jnp.linalg.slogdet(jax.hessian(joint)(mode))[1]


folder = pathlib.Path(sys.argv[1])
for name, model in {"gaussian-process": gaussian_process, "laplace": laplace}.items():
    if (folder / f"{name}.answer").exists():
        point, data, ours = (np.fromfile(folder / f"{name}.{part}") for part in ["point", "data", "answer"])
        theirs = np.hstack(jax.jit(jax.value_and_grad(model))(point, *data.reshape(2, -1)))
        gap = np.abs(ours / theirs - 1).max()
        print(f"{name}: the value and each slope agree with JAX's to {gap:.0e}")
        assert gap < 1e-8
