"""The table of commands.

A command is the module of its name here, with `add_arguments(parser)` and `run(args) -> int`. Its
docstring is its help.
"""

from typing import NamedTuple


class Command(NamedTuple):
    """`example` is what follows `reludiff NAME`."""

    name: str
    summary: str
    example: str


GROUPS = {
    "Prove": (
        Command(
            "verify",
            "prove that B stays within epsilon of A, or picks the same class",
            "--box box.json a.onnx b.onnx 0.05",
        ),
        Command(
            "bound",
            "narrow down the largest difference between A and B",
            "--center x.npy --radius 0.01 a.onnx b.onnx",
        ),
        Command(
            "batch",
            "decide a list of instances, and resume it",
            "instances.csv --out results.jsonl",
        ),
        Command("check", "confirm a certificate without the verifier", "a.proof a.onnx b.onnx"),
    ),
    "Make a changed copy": (
        Command("truncate", "round the weights to a smaller format", "a.onnx b.onnx --format int8"),
        Command("prune", "remove the smallest weights or neurons", "a.onnx b.onnx --fraction 0.1"),
        Command(
            "compress",
            "find the smallest formats that are still proved within epsilon",
            "--box box.json a.onnx b.onnx --epsilon 0.05",
        ),
        Command("subtract", "write one network for the difference", "a.nnet b.nnet d.nnet"),
        Command("convert", "convert between .nnet and ONNX", "a.nnet a.onnx"),
    ),
    "Test": (
        Command(
            "difftest",
            "find the layers where two models or runtimes part, then verify them",
            "a.onnx b.onnx --inputs x.npy --radius 0.01 --epsilon 0.05",
        ),
        Command(
            "fuzz", "mutate a model until two runtimes disagree", "a.onnx --out bugs --seconds 60"
        ),
        Command("select", "pick diverse inputs from a pool", "pool.npy -k 100"),
        Command(
            "coverage",
            "measure how much of a network some inputs exercise",
            "a.onnx x.npy --training train.npy",
        ),
        Command(
            "mutants",
            "see which faults some inputs would notice",
            "a.onnx x.npy --box box.json --epsilon 0.05",
        ),
        Command(
            "training",
            "run mutants of your training code, and see which some inputs would notice",
            "learner.py:train training.npz tests.npz",
        ),
    ),
    "Files": (
        Command("info", "describe a network", "a.onnx"),
        Command("data", "download the ReluDiff paper's networks and samples", "fetch"),
    ),
}

COMMANDS = {command.name: command for group in GROUPS.values() for command in group}


def overview() -> str:
    """Return the commands by group, with an example of each."""
    lines = []
    for title, commands in GROUPS.items():
        lines.append(f"{title}:")
        for name, summary, example in commands:
            lines += [f"  {name:<10}{summary}", f"  {'':<10}$ reludiff {name} {example}"]
        lines.append("")
    return "\n".join(lines)
