"""A search long enough to be cut in the middle, and an independent check that no box is lost."""

from fractions import Fraction

import reludiff
from tests.engine.problems import cube
from tests.shared_data import NNETS

FILES = [NNETS / name for name in ("controller.nnet", "controller_fp16.nnet")]
A, B = map(reludiff.load, FILES)
REGION = cube(5)

# The largest difference is about 0.002.
TRUE, SLOW, ENDLESS, FALSE = 0.008, 0.0045, 0.0021, 0.0015


def interrupt_after(nodes):
    """A progress callback that acts as Ctrl-C."""

    def look(progress):
        if progress.nodes > nodes:
            raise KeyboardInterrupt

    return look


def paths(words):
    """Each box of a list, as its root followed by its decisions."""
    words, boxes = words.tolist(), []
    while words:
        root, depth, *_ = words
        boxes.append((root, *words[2 : 2 + depth]))
        words = words[2 + depth :]
    return boxes


def leaves(proof):
    """The settled boxes of a proof that has no hints."""
    words, at, boxes = proof.tolist(), 0, []
    while at < len(words):
        root, depth, case = words[at : at + 3]
        assert case == 0xFFFFFFFF
        boxes.append((root, *words[at + 3 : at + 3 + depth]))
        at += 3 + depth
    return boxes


def tile(boxes, roots=1):
    """Whether the boxes cover the roots with no overlap."""
    inner = {box[:length] for box in boxes for length in range(1, len(box))}
    volume = sum(Fraction(1, 2 ** (len(box) - 1)) for box in boxes)
    return len(set(boxes)) == len(boxes) and inner.isdisjoint(boxes) and volume == roots
