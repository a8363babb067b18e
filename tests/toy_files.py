"""Tiny networks and regions, whose right answers can be worked out by hand."""

import json

from reludiff import Network, save


def relu(slope=1.0, shift=0.0):
    """Return slope * relu(x) + shift."""
    return Network.dense([[[1.0]], [[slope]]], [[0.0], [shift]])


def write_network(path, weights, biases):
    save(Network.dense(weights, biases), path)
    return path


def write_relu(path, slope=1.0, shift=0.0):
    save(relu(slope, shift), path)
    return path


def write_box(path, lower, upper):
    path.write_text(json.dumps({"lower": lower, "upper": upper}))
    return path


def write_pair_spec(path, epsilon):
    """Write the VNN-LIB 2.0 spec whose violation is g(x) - f(x) >= epsilon for an x in [-1, 1]."""
    networks = "".join(
        f"(declare-network {name} (declare-input X_{name} real [1])"
        f" (declare-output Y_{name} real [1]))\n"
        for name in "fg"
    )
    path.write_text(
        f"(vnnlib-version <2.0>)\n{networks}"
        "(assert (and (>= X_f[0] -1.0) (<= X_f[0] 1.0)))\n"
        "(assert (== X_f[0] X_g[0]))\n"
        f"(assert (>= (- Y_g[0] Y_f[0]) {epsilon}))\n"
    )
    return path
