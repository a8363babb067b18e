"""The process that one training function runs in."""

from __future__ import annotations

import pickle
from multiprocessing.connection import Connection

import numpy as np

from reludiff.runtimes.child import attend, described, receive, send


def serve(channel: Connection) -> None:
    """Take the parent's `Runs`, and then answer requests, each a check and a run's number."""
    _, (pickled,) = receive(channel)
    try:
        runs = pickle.loads(pickled.tobytes())
        send(channel, "ready")
        while True:
            check, (run,) = receive(channel)
            send(channel, "done", map(np.array, runs.score(check, int(run))))
    except Exception as error:
        send(channel, "error", [described(error)])


if __name__ == "__main__":
    attend(serve)
