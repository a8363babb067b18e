"""The `.nnet` format: a header, then each layer's weight rows and biases, as decimals."""

from reludiff.formats.nnet.reader import read_nnet
from reludiff.formats.nnet.writer import needs_affine_mark, write_nnet

__all__ = ["needs_affine_mark", "read_nnet", "write_nnet"]
