"""A claim together with its networks, each cut to the function that the claim is about."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from reludiff.claim import heads
from reludiff.claim.claim import Claim
from reludiff.claim.fitting import fitted
from reludiff.claim.focus import check_classes
from reludiff.claim.options import Options, check_options
from reludiff.claim.outputs import settled_outputs
from reludiff.claim.question import Avoids, HowFar, Question, SameClass, Within, epsilon_of
from reludiff.claim.region import Box, Region
from reludiff.claim.result import Units
from reludiff.claim.units import in_raw_units
from reludiff.claim.untied import Untied
from reludiff.network import Network
from reludiff.network.counterparts import cut_at_layer
from reludiff.network.layouts import check_ports, same_layout
from reludiff.network.stages import described
from reludiff.support.errors import InputError
from reludiff.support.text import counted, index_ranges


class Query(NamedTuple):
    """`a` and `b` are the `given` networks in the claim's units, ending where the claim looks.

    Where the claim is about one network alone, B is A.
    """

    claim: Claim
    given: tuple[Network, Network]
    a: Network
    b: Network

    def with_claim(self, **changes: object) -> Query:
        """Return another claim about the same two functions."""
        return self._replace(claim=self.claim._replace(**changes))  # type: ignore[arg-type]

    def stored_claim(self) -> Claim:
        """Return the claim with its networks' digests."""
        digests = tuple(digest_of(network, self.claim.units) for network in self.sides.values())
        return self.claim._replace(digests=digests)

    @property
    def sides(self) -> dict[str, Network]:
        """The given networks, by what messages call them."""
        a, b = self.given
        return {"the network": a} if self.claim.alone else {"A": a, "B": b}

    @property
    def leaves_off_softmax(self) -> bool:
        ends_in_one = any(heads.final_softmax(network)[0] for network in self.given)
        return self.claim.logits and self.claim.layer is None and ends_in_one

    def hazards_in_words(self) -> list[str]:
        """Return where the runtimes that the claim is about are known to leave the bounds."""
        if self.claim.arithmetic == "real" or self.claim.as_written:
            return []
        sides = self.sides.items()
        return [f"In {side}, {words}" for side, each in sides for words in described(each.hazards)]

    def in_words(self) -> str:
        question, layer = self.claim.question, self.claim.layer
        choice = next((network.choice for network in self.given if network.choice), None)
        where = f" on the scores under the {choice}" if choice else ""
        where = " on the logits" if self.leaves_off_softmax else where
        where = where if layer is None else f" at layer {layer}"
        if isinstance(question, HowFar):
            return f"how large |B - A| gets{where}"
        if isinstance(question, SameClass):
            return question.in_words() + self._among(question) + (where and f",{where}")
        if isinstance(question, Within):
            return question.in_words() + where
        if (epsilon := epsilon_of(question)) is not None:  # the spec's own decimal, rounded down
            return f"|B - A| < {epsilon:.15g}{where}"
        return f"no input meets the spec's {counted(len(question.cases), 'forbidden case')}{where}"

    def _among(self, question: SameClass) -> str:
        if question.scores != "logits" or len(self.claim.outputs) == self.a.output_size:
            return ""
        return f" by the softmax of outputs {index_ranges(self.claim.outputs)} alone"


def make_query(
    a: Network,
    b: Network | None,
    region: Box | Region | Sequence[Box],
    question: Question,
    options: Options,
) -> Query:
    """Settle what a call's arguments claim, and raise InputError for any that cannot be used.

    With no B, the question is A's own spec.
    """
    check_options(options)
    region, layer = fitted(region, a, b), options.get("layer")
    is_about_distance = isinstance(question, HowFar | Within) or epsilon_of(question) is not None
    if layer is not None and not is_about_distance:
        raise InputError("a hidden layer can be asked about epsilon only")
    if b is None:
        _check_needs_no_b(question, region, options)
    claim = Claim(
        (),
        region,
        question,
        (),
        layer=None if layer is None else int(layer),
        logits=bool(options.get("logits")),
        units=options.get("units", "network"),
        arithmetic=options.get("arithmetic") or region.arithmetic or "real",
        as_written=bool(options.get("as_written")),
        channels_last=options.get("channels_last"),
        alone=b is None,
    )
    given = a, b or a
    query = Query(
        claim, given, *claimed_pair(*given, claim.layer, claim.logits, claim.units, region)
    )
    outputs, question = settled_outputs(claim, query.a, query.b, options.get("outputs"))
    query = query.with_claim(outputs=outputs, question=question)
    if layer is None and not claim.logits:
        for network in query.given:
            _check_asks_about_choice(network, query.claim)
    if isinstance(region, Untied):
        query = Query(query.claim, given, *region.joined(query.a, query.b))
    if isinstance(question, SameClass):
        return _about_classes(query, question)
    if claim.logits and layer is None:
        for network in query.given:
            heads.check_has_logits(network)
    return query


def claimed_pair(
    a: Network, b: Network, layer: int | None, logits: bool, units: Units, region: Region
) -> tuple[Network, Network]:
    """Return both networks as claimed, if they fit each other and the region."""
    inputs = None if isinstance(region, Untied) else region
    a, b = (_as_claimed(network, layer, logits, units, inputs) for network in (a, b))
    if layer is not None:
        a, b = cut_at_layer(a, b, layer)
    _check_sizes(a, b, region, layer)
    _check_layouts(a, b, region)
    return a, b


def digest_of(network: Network, units: Units) -> str:
    """In raw units the `.nnet` header is part of the function, and so of its digest."""
    return (in_raw_units(network) if units == "raw" else network).digest()


def _as_claimed(
    network: Network, layer: int | None, logits: bool, units: Units, region: Region | None
) -> Network:
    if logits:
        network = network.logits()
    if units == "raw":
        # A hidden layer has no raw units, so there the header applies to the inputs alone.
        if layer is not None and network.header:
            header = network.header._replace(output_mean=0.0, output_range=1.0)
            network = replace(network, header=header)
        network = in_raw_units(network, region)
    return network


def _check_needs_no_b(question: Question, region: Region, options: Options) -> None:
    cases = question.cases if isinstance(question, Avoids) else ()
    reads_b = any(each.b for case in cases for each in case.constraints)
    if not cases or reads_b or isinstance(region, Untied) or options.get("channels_last"):
        raise InputError("this question is about two networks, and only one is given")


def _check_asks_about_choice(network: Network, claim: Claim) -> None:
    """A model that ends in ArgMax gives a class, and only top-1 on all its scores is about that."""
    if network.choice is None:
        return
    question, is_lowest = claim.question, network.choice == "ArgMin"
    is_whole = len(claim.outputs) == network.output_size
    if not (isinstance(question, SameClass) and question.argmin == is_lowest and is_whole):
        raise InputError(
            f"{network.name} ends in {network.choice}, so its output is a class. To compare that, "
            f"verify --top1{' --argmin' * is_lowest} on all outputs; to ask about the scores "
            "under it, add --logits"
        )


def _about_classes(query: Query, question: SameClass) -> Query:
    """Settle what A's scores are, and go to the logits wherever they give the very same claim."""
    claim, a, b = query.claim, query.a, query.b
    check_classes(len(claim.outputs))
    for network in query.given:
        heads.check_one_softmax(network, claim.outputs)
    is_same = all(heads.keeps_order(network, claim.arithmetic) for network in (a, b))
    scores = None
    if question.confidence is not None:
        is_cut = claim.logits and heads.final_softmax(query.given[0])[0]
        scores = (
            "logits" if is_cut else heads.scores_of(a, claim.region, claim.outputs, question.scores)
        )
        if scores != "logits" and question.argmin:
            raise InputError(f"{a.name} gives {scores}, and the lowest of them is never confident")
        is_same = is_same and not heads.has_other_classes(a, claim.outputs)
    if is_same and not claim.logits:
        scores = "logits" if scores and heads.final_softmax(a)[0] else scores
        query = query._replace(a=a.logits(), b=b.logits()).with_claim(logits=True)
    return query.with_claim(question=replace(question, scores=scores))


def _check_sizes(a: Network, b: Network, region: Region, layer: int | None) -> None:
    if a.input_size != b.input_size:
        raise InputError(f"{a.name} has {a.input_size} inputs, but {b.name} has {b.input_size}")
    if a.output_size != b.output_size:
        what = "outputs" if layer is None else f"neurons in layer {layer}"
        raise InputError(f"{a.name} has {a.output_size} {what}, but {b.name} has {b.output_size}")
    if (size := len(region.inputs_of(region.hulls[0].lower)[0])) != a.input_size:
        raise InputError(f"the region has {size} inputs, but {a.name} has {a.input_size}")


def _check_layouts(a: Network, b: Network, region: Region) -> None:
    check_ports("inputs", (a.name, b.name), a.inputs, b.inputs)
    check_ports("outputs", (a.name, b.name), a.outputs, b.outputs)
    for network, shape in itertools.product((a, b), region.shapes):
        if network.input_shape and not same_layout(shape, network.input_shape):
            raise InputError(
                f"the region ({region.description}) has the shape {list(shape)}, but "
                f"{network.name} takes {list(network.input_shape)}: transpose it, or flatten it "
                "if its entries are in the network's order"
            )
