"""Messages between a runtime's process and ours: a word, then arrays. Nothing is pickled."""

from __future__ import annotations

import io
from collections.abc import Iterable
from multiprocessing.connection import Connection

import numpy as np

from reludiff.arrays import Floats


def send(channel: Connection, word: str, arrays: Iterable[Floats] = ()) -> None:
    buffer = io.BytesIO()
    for array in (np.array(word), *arrays):
        np.save(buffer, array, allow_pickle=False)
    channel.send_bytes(buffer.getbuffer())


def receive(channel: Connection) -> tuple[str, list[Floats]]:
    content = channel.recv_bytes()
    buffer = io.BytesIO(content)
    arrays = []
    while buffer.tell() < len(content):
        arrays.append(np.load(buffer, allow_pickle=False))
    return str(arrays[0]), arrays[1:]
