"""The publishers' tensor layouts and reference outputs."""

import gzip
import json

import numpy as np
import resources


def seeded():
    return resources.shared_module("golden/checkpoints/seeded.py")


def golden(case):
    return np.load(resources.shared("golden/checkpoints/outputs.npz"))[case]


def layout(name):
    return json.loads(gzip.decompress(resources.shared(f"golden/checkpoints/{name}.json.gz").read_bytes()))


def seeded_weights(name):
    return seeded().state_dict(layout(name)["tensors"])


def cases(name):
    """Each input of a layout, with the publisher's output."""
    outputs = np.load(resources.shared("golden/checkpoints/outputs.npz"))
    keys = [key for key in outputs.files if key.startswith(f"{name}/")]
    return [(seeded().network_input(key.split("/")[1]), outputs[key]) for key in keys]
