"""The words for what `compress` found."""

from __future__ import annotations

from reludiff.report import one_result
from reludiff.report.blocks import Block, Notes
from reludiff.support.text import Table, counted, rounded_up
from reludiff.workflows.compress import Compression


def summary(found: Compression) -> list[Block]:
    """Return the best mix of formats with its proof, or what may help to find one."""
    ending = f", then stopped ({found.stopped})" if found.stopped else ""
    tried = f"Tried {counted(len(found.attempts), 'mix', 'mixes')} of formats{ending}."
    if found.best is None:
        withdrawn = [attempt.result for attempt in found.attempts if attempt.result.withdrawn]
        return [
            tried,
            "None was proved, so nothing was written.",
            "A larger epsilon, a longer --proof-timeout or finer --formats may help.",
            Notes(withdrawn[-1].notes if withdrawn else ()),
        ]
    bits, bound = found.best.bits, rounded_up(found.best.result.upper_bound)
    count = sum(layer.parameters for layer in found.best.layers)
    rows: list[tuple[object, ...]] = [(*layer, "") for layer in found.best.layers]
    rows.append(("all", "", count, bits, bound))
    return [
        tried,
        f"The best: {bits / count:.3g} bits per parameter, {bits / (16 * count):.0%} of fp16.",
        "",
        Table(("layer", "format", "parameters", "bits", "proved bound"), rows),
        "",
        *one_result.summary(found.best.result),
    ]
