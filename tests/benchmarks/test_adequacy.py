import gzip

import numpy as np
import pytest

from benchmarks.adequacy import faults
from benchmarks.adequacy.spread import print_spread
from reludiff.formats.samples import read_samples
from reludiff.paper.folder import shipped_file


def test_a_cell_gives_the_mean_and_the_range_over_seeds(capsys):
    print_spread(("way", "found"), [{("random",): [1]}, {("random",): [4]}])
    assert capsys.readouterr().out.split("\n")[1] == "random  2.5 (1.0 to 4.0)"


def test_selecting_the_whole_pool_finds_all_its_faults_whatever_the_way(
    tmp_path, monkeypatch, capsys
):
    pytest.importorskip("sklearn")
    pixels, labels = read_samples(shipped_file("mnist_test_100.csv"), 784)
    for part in "train", "t10k":
        for name, header, values in ("images-idx3", 16, pixels), ("labels-idx1", 8, labels):
            content = bytes(header) + values.astype(np.uint8).tobytes()
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    monkeypatch.setattr(faults, "COUNTS", (100,))
    monkeypatch.setattr("reludiff.adequacy.faults._embedded", lambda points, *_: points)
    faults.selection(tmp_path, range(1))
    rows = [line.split()[-16:] for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [rows[-1]] * 5
    assert float(rows[-1][0]) > 0
