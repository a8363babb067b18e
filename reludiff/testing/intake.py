"""What models under test take, also where they cannot be read as networks."""

from __future__ import annotations

from reludiff.claim.intake import Intake
from reludiff.network.features import spans
from reludiff.runtimes.feeds import ports_of, words_by_input
from reludiff.testing.model import Model


def intake_of(*models: Model) -> Intake:
    """Return what the first model takes, and the second too if both are networks."""
    first, size = models[0], models[0].input_size
    if size is None:
        return Intake()
    if first.network is not None:
        return Intake.of(first.network, models[-1].network)._replace(size=size)
    ports = ports_of(first.graph)
    if sum(len(span) for _, span in spans(ports)) != size:
        return Intake(size)
    return Intake(size, ports, words_by_input(first.graph), first.name)
