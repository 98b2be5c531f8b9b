"""Takes the gradient of src/physics.rs with JAX, and prints both times."""

import json
import pathlib
import sys
import timeit
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def network(sizes: list[int], weights: Any, point: Any) -> Any:
    for number, (rows, columns) in enumerate(pairwise(sizes)):
        matrix, bias, weights = jnp.split(weights, [rows * columns, (rows + 1) * columns])
        point = (jnp.tanh(point) if number else point) @ matrix.reshape(rows, columns) + bias
    return point[0]


def main() -> None:
    case = json.loads((pathlib.Path(sys.argv[1]) / "physics.json").read_text())
    points, weights = jnp.array(case["points"]).reshape(-1, 2), jnp.array(case["weights"])

    def miss(weights: Any, point: Any) -> Any:
        curvatures = jax.hessian(lambda at: network(case["sizes"], weights, at))(point)
        return (jnp.trace(curvatures) + point[0] * point[1]) ** 2

    gradient = jax.jit(jax.grad(lambda weights: jax.vmap(miss, (None, 0))(weights, points).mean()))
    assert np.abs(gradient(weights) - np.array(case["gradient"])).max() <= 1e-9 * np.abs(case["gradient"]).max()
    peer = min(timeit.repeat(lambda: gradient(weights).block_until_ready(), number=5, repeat=50)) / 5
    print("\n| network | Curvet, ms | JAX | over JAX |\n|---|--:|--:|--:|")
    print(f"| physics-informed | {1e3 * case['seconds']:.3g} | {1e3 * peer:.3g} | {case['seconds'] / peer:.2f} |")


if __name__ == "__main__":
    main()
