"""Prints a saved tanh network's outputs for a JSON list of inputs, as `nn.Sequential` would give them."""

import json
import sys

import numpy as np
from safetensors import safe_open

with safe_open(sys.argv[1], "numpy") as file:
    assert file.metadata()["activation"] == "tanh"
    sizes = [int(size) for size in file.metadata()["sizes"].split(",")]
    units = np.array(json.loads(sys.argv[2])).reshape(-1, sizes[0])
    is_standardized = "input_mean" in file.keys()
    if is_standardized:
        units = (units - file.get_tensor("input_mean")) / file.get_tensor("input_scale")
    for index in range(0, 2 * len(sizes) - 2, 2):
        units = (np.tanh(units) if index else units) @ file.get_tensor(f"{index}.weight").T + file.get_tensor(f"{index}.bias")
    if is_standardized:
        units = units * file.get_tensor("target_scale") + file.get_tensor("target_mean")
print(json.dumps(units.ravel().tolist()))
