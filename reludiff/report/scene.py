"""The sections on one result that take its networks and its region: the worst input, and more."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from reludiff.claim.query import claimed_pair
from reludiff.claim.region import Region
from reludiff.claim.result import Parameters, Result
from reludiff.claim.untied import Untied
from reludiff.network import Network
from reludiff.report import figures
from reludiff.report.measures import Pair, as_image
from reludiff.report.one_result import named_lines, parameters_in_words, picks
from reludiff.report.page import Section
from reludiff.support.arrays import Floats
from reludiff.support.clock import OutOfTime
from reludiff.support.text import Table

MOST_ROWS = 32

_RANDOM_POINTS = 255


class Scene:
    """A result in its region. `point` is its counterexample, or else the worst one known."""

    def __init__(self, result: Result, a: Network, b: Network, region: Region) -> None:
        self.result, self.region = result, region
        a, b = claimed_pair(a, b, result.layer, result.logits, result.units, region)
        self._shape = a.input_shape or b.input_shape
        a, b = region.joined(a, b) if isinstance(region, Untied) else (a, b)
        self.pair = Pair(a, b, result.outputs, result.arithmetic, region.inputs_at)
        self.x, self.parameters = self._worst()
        self.point, self.root = region.point_of(self.x, self.parameters)

    @property
    def is_drawable(self) -> bool:
        return bool(np.abs([self.region.lower, self.region.upper]).max() < figures.LARGEST)

    def images(self) -> tuple[Floats, Floats] | None:
        """Return the region's centre and the worst input as images, if they look like that."""
        if isinstance(self.region, Untied) or not self.is_drawable:
            return None
        middle, _ = self.region.input_at(self.region.centre(self.root), self.root)
        centre, worst = as_image(middle, self._shape), as_image(self.x, self._shape)
        return None if centre is None or worst is None else (centre, worst)

    def sections(self) -> Iterator[Section | None]:
        """Yield the input and the outputs there, and for two networks how they differ nearby."""
        if not self.is_drawable:
            yield Section("The region", ["It is too wide to draw."], folded=self._exact_values())
            return
        yield self._input()
        yield self._outputs()
        if not self.result.alone:
            yield self._slice()
            if not isinstance(self.region, Untied):  # on two inputs, a difference is no error
                yield self._layers()

    @cached_property
    def _random_points(self) -> Floats:
        count = self.pair.affordable(_RANDOM_POINTS)
        return self.region.sample_points(count, np.random.default_rng(0))

    def _worst(self) -> tuple[Floats, Parameters | None]:
        """Return A's input, in the region's units."""
        result, region = self.result, self.region
        if found := result.counterexample:
            raw = found.raw_input if result.units == "raw" else None
            return found.input if raw is None else raw, found.parameters
        if result.worst_input is not None:
            return result.worst_input, result.worst_parameters
        point = self._random_points[self.pair.difference(self._random_points).argmax()]
        root = region.root_of(point)
        x, _ = region.input_at(point, root)
        return region.inputs_of(x)[0], region.parameters_at(point, root, x)

    def _exact_values(self) -> tuple[str, str]:
        text = ", ".join(map(repr, self.x.tolist()))
        if (of_b := (self.parameters or {}).get("input_b")) is not None:
            text = f"A takes {text}. B takes {', '.join(repr(float(x)) for x in of_b)}."
        return "Exact values", text

    def _input(self) -> Section:
        found, parameters = self.result.counterexample, dict(self.parameters or {})
        of_b = parameters.pop("input_b", None)
        fields = picks(self.result)
        fields += [("Parameters", parameters_in_words(parameters))] if parameters else []
        title = "The counterexample" if found else "The worst input found"
        section = Section(title, fields=fields, folded=self._exact_values())
        if images := self.images():
            return section._replace(figure=figures.pictures(*images))
        if found and found.named:
            fields += named_lines("Input" if of_b is None else "A takes", found.named)
            fields += named_lines("B takes", found.named_b or {})
            return section
        box, size = self.region.hulls[self.root], len(self.x)
        columns = {"lower end": box.lower, "value": self.x, "upper end": box.upper}
        if of_b is not None:
            columns = {"A takes": self.x, "B takes": of_b}
        rows: list[tuple[object, ...]] = [
            (i, *(f"{values[i]:.7g}" for values in columns.values()))
            for i in range(min(size, MOST_ROWS))
        ]
        text = [f"The first {len(rows)} of {size:,} inputs."] if len(rows) < size else []
        return section._replace(paragraphs=text, table=Table(("input", *columns), rows))

    def _outputs(self) -> Section | None:
        result, found = self.result, self.result.counterexample
        if found is None:
            return None
        a, b = found.output_a, found.output_b
        names = dict(zip(result.outputs, result.output_names, strict=False))
        rows: list[tuple[object, ...]]
        if result.alone:
            rows = [(names.get(i, i), f"{a[i]:.7g}") for i in result.outputs[:MOST_ROWS]]
            return Section("The outputs there", table=Table(("output", "value"), rows))
        shown = np.sort(np.argsort(-np.abs(b - a), kind="stable")[:MOST_ROWS]).tolist()
        rows = [(names.get(i, i), f"{a[i]:.7g}", f"{b[i]:.7g}", b[i] - a[i]) for i in shown]
        text = [f"The {len(rows)} of {len(a):,} that differ most."] if len(rows) < len(a) else []
        return Section("The outputs there", text, table=Table(("output", "A", "B", "B - A"), rows))

    def _slice(self) -> Section | None:
        region, epsilon = self.region, self.result.epsilon
        cut = self.pair.slice_through(self.point, region.roots[self.root])
        if cut is not None and region.constraints:
            cut = cut.where(self.point, lambda point: region.holds(point, self.root))
        if cut is None:
            return None
        text = (
            "The largest difference over the checked outputs, measured on a grid through the input "
            "above. The axes are what moves it most."
        )
        if cut.crosses(epsilon):
            text += " A dashed line marks where it crosses epsilon."
        if region.constraints:
            text += " What the constraints rule out is left blank."
        figure = figures.heat_map(cut, [*map(region.name_of, cut.inputs)], epsilon)
        return Section("A slice of the region", [text], figure=figure)

    def _layers(self) -> Section:
        pair, points = self.pair, self._random_points
        errors = pair.layer_errors(np.vstack([self.point, points]))
        if all(error is None for error in errors):
            return Section("Error by layer", ["The layers of the two networks differ in shape."])
        text = (
            "The largest difference at each layer's output, with neurons compared in their stored "
            f"order. It was measured at the input above and {len(points)} random ones: no proof."
        )
        stages = [pair.a.stages[k] for k in pair.a.layers]
        rows: list[tuple[object, ...]] = [
            (k, stage.name or None, stage.width, error)
            for k, (stage, error) in enumerate(zip(stages, errors, strict=True))
        ]
        return Section(
            "Error by layer",
            [text],
            figure=figures.errors_by_layer(range(len(errors)), {"largest difference": errors}),
            table=Table(("layer", "name", "neurons", "largest difference"), rows),
        )


def while_there_is_time(sections: Iterator[Section | None]) -> Iterator[Section | None]:
    """Yield sections that run the networks, and say so if the time limit leaves some out."""
    try:
        yield from sections
    except OutOfTime:
        yield Section("Left out", ["There was no time to run the networks for more figures."])
