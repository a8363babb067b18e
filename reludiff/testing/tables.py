"""A comparison as tables and labelled values, for the terminal and the report alike."""

from __future__ import annotations

from reludiff.claim.result import Result, largest_found
from reludiff.support.text import Table, counted, index_ranges, rounded_up
from reludiff.testing.findings import Comparison, LayerRow, Share

_RATIOS = ("SNR dB", "expected", "overall")


def overview(comparison: Comparison) -> list[tuple[str, str]]:
    """Return what was compared, and how the untouched models' outputs differ."""
    fields = [
        ("A", comparison.a),
        ("B", comparison.b),
        ("Inputs", counted(comparison.samples, "sample")),
    ]
    if comparison.largest_difference is not None:
        largest = (
            f"|B - A| = {comparison.largest_difference:.4g} at sample {comparison.worst_sample}"
        )
        outputs = f"{index_ranges(comparison.outputs)}, in {comparison.units} units"
        fields += [("Outputs", outputs), ("Largest", largest)]
    if comparison.drawn:
        drawn = comparison.drawn
        fields += [
            ("Drawn", f"{counted(drawn.samples, 'input')} from {drawn.region}"),
            ("Largest", f"|B - A| = {drawn.largest_difference:.4g} among those"),
        ]
    if comparison.d_mad is not None:
        fields += [("D_MAD", f"{comparison.d_mad:.3g}"), ("D_CLASS", f"{comparison.d_class:g}")]
    return fields


def statistics(comparison: Comparison) -> list[str]:
    """Return what the tests say of inputs that were not tested, unless the verifier decided."""
    proof = comparison.verification
    if comparison.proved or (proof is not None and proof.verdict == "falsified"):
        return []
    shares = [(comparison.share, "inputs")] if comparison.share else []
    shares += [(comparison.drawn.share, "drawn inputs")] if comparison.drawn else []
    return [_share(*share) for share in shares]


def layer_table(comparison: Comparison) -> Table:
    return Table(
        (*("layer", "name", "local", "relative", "accumulated", "change rate"), *_RATIOS, ""),
        [
            (
                row.index,
                row.name,
                *(f"{e:.2e}" for e in (row.local_error, row.relative_error, row.accumulated_error)),
                f"{row.change_rate:.3g}",
                *map(_decibels, (row.snr, row.expected_snr, row.accumulated_snr)),
                "FLAGGED" if row.flagged else "",
            )
            for row in comparison.layers
        ],
    )


def proof_table(comparison: Comparison) -> Table:
    """Return a row for each question that the verifier answered."""
    questions = [
        *((_layer_question(row), row.verification) for row in comparison.layers),
        (
            "the same class" if comparison.top1 else "outputs within epsilon",
            comparison.verification,
        ),
        ("the same, flagged layers from A", comparison.restored),
    ]
    points = comparison.at_points
    return Table(
        ("question", "answer", "largest found", "bound" if points else "proved bound"),
        [(text, *_answer(result, points)) for text, result in questions if result is not None],
    )


def runtime_table(comparison: Comparison) -> Table:
    return Table(("runtime", "untouched graph"), [tuple(row) for row in comparison.runtimes])


def cause(comparison: Comparison) -> str:
    """Return what restoring the flagged layers showed, as a sentence, if it was tried."""
    if comparison.restored is None:
        return ""
    claim = "of A's class" if comparison.top1 else "within epsilon"
    if comparison.restored.verdict == "verified" and comparison.at_points:
        return f"With the flagged layers taken from A, B is {claim} at these points."
    if comparison.restored.verdict == "verified":
        whole = ", so they are the whole cause" if comparison.verdict == "different" else ""
        return f"With the flagged layers taken from A, B is proved {claim}{whole}."
    if comparison.restored.verdict == "falsified":
        return f"With the flagged layers taken from A, B is still not {claim}."
    return "It is open whether the flagged layers are the whole cause."


def _share(share: Share, noun: str) -> str:
    first = "" if share.first is None else f", first number {share.first}"
    return (
        f"No proof: {share.broken:,} of {share.inputs:,} distinct {noun} break the claim{first}. "
        f"If they are independent draws, at most {rounded_up(100 * share.upper_bound)}% of such "
        f"inputs do, with {share.confidence:.0%} confidence (Clopper-Pearson)."
    )


def _decibels(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.1f}"


def _layer_question(row: LayerRow) -> str:
    return f"difference at layer {row.index}"


def _answer(result: Result, at_points: bool) -> tuple[str, str, str]:
    verdict = f"unknown ({result.reason})" if result.verdict == "unknown" else result.verdict
    if result.empty:
        verdict += " (empty)"
    elif at_points and verdict == "verified":
        verdict = "holds at the points"
    return verdict, largest_found(result.to_json()), rounded_up(result.upper_bound)
