"""From the ways to name a region (a property, a box file, a spec, samples) to regions."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, overload

from reludiff.claim.fitting import fitted_to
from reludiff.claim.intake import Intake, Rules
from reludiff.claim.options import Option, rows_of, whole
from reludiff.claim.question import Avoids
from reludiff.claim.region import Amount, Region
from reludiff.claim.result import Units
from reludiff.claim.values import fraction, fraction_or_file, number
from reludiff.network import Network
from reludiff.support.errors import InputError
from reludiff.support.files import is_path

if TYPE_CHECKING:
    from reludiff.workflows.centres import SampleRegions

PERTURBATION = ("radius", "brightness", "contrast", "directions", "clip", "step")
RULES = Rules._fields  # they go with any form, and their flags may be repeated

# Each form of region, and the options that go with it alone.
FORMS = {
    "prop": ("perturb", "three_pixels", "pixels", "pixel_seed"),
    "box": (),
    "vnnlib": (),
    "range_of": (),
    "center": PERTURBATION,
}


def _file(help: str) -> Option:
    return Option("claim", help, "FILE", is_path=True)


def _count(help: str, metavar: str, short: str = "") -> Option:
    return whole("claim", help, metavar, 0, 1 << 62, short)


class Request(NamedTuple):
    """A region, with the question of a two-network spec if it came from one.

    Attributes:
        is_of_one_model: The spec has one network, or says that its second is the first.
        posed: If it came from a one-network spec, returns what that forbids, and where.
    """

    region: Region
    question: Avoids | None = None
    is_of_one_model: bool = False
    posed: Callable[[], tuple[Region, Avoids]] | None = None


@dataclass(frozen=True)
class RegionSource:
    """The region options of a command or a call. Exactly one of the `FORMS` is set.

    In place of a file, a call may give what it would hold: an array, a mapping, a box or a spec.
    """

    box: Annotated[
        Any, _file("JSON or CSV with the 'lower' and 'upper' end of each input, and any 'step'")
    ] = None
    vnnlib: Annotated[Any, _file("the inputs of a VNN-LIB spec, or a two-network spec")] = None
    range_of: Annotated[
        Any, _file("the smallest box that holds the samples of a .npy, .npz or CSV file")
    ] = None
    center: Annotated[Any, _file("a region around each sample of a .npy, .npz or CSV file")] = None
    radius: Annotated[
        Any,
        Option(
            "claim",
            "how far each input may move: a number, a fraction like 1/255, or a file with a radius "
            "for each input",
            "R",
            fraction_or_file,
            is_path=True,
        ),
    ] = None
    brightness: Annotated[
        Amount | None, Option("claim", "add one value in [-B, B] to every input", "B", fraction)
    ] = None
    contrast: Annotated[
        Amount | None,
        Option("claim", "scale the distances from the sample's mean by 1-C to 1+C", "C", fraction),
    ] = None
    directions: Annotated[
        Any, _file("add each of the file's arrays, times a factor in [-1, 1]")
    ] = None
    clip: Annotated[
        tuple[Amount, Amount] | None,
        Option("claim", "then keep every input in this range", ("LO", "HI"), fraction),
    ] = None
    step: Annotated[
        Amount | None,
        Option(
            "claim", "move the radius and the brightness in whole multiples of S", "S", fraction
        ),
    ] = None
    prop: Annotated[
        int | None,
        _count(
            "the ReluDiff paper's property: ACAS Xu 1-16 and 26, MNIST 400-499, HAR 1000-1099", "N"
        ),
    ] = None
    perturb: Annotated[
        float | None,
        Option("claim", "its radius (MNIST: 3 of 255, HAR: 0.1)", "P", number, short="-p"),
    ] = None
    three_pixels: Annotated[
        bool, Option("claim", "free only ReluDiff's three MNIST pixels", short="-t")
    ] = False
    pixels: Annotated[
        int | None, _count("free only the first K of NeuroDiff's pixels", "K", "-x")
    ] = None
    pixel_seed: Annotated[int | None, _count("draw those pixels in place of the papers'", "S")] = (
        None
    )

    integers: Annotated[
        Any,
        Option(
            "claim", "these inputs take whole values: names, numbers, 3-5, city_* or all", "LIST"
        ),
    ] = None
    one_hot: Annotated[
        Any, Option("claim", "one of these inputs is 1 and the others 0 (repeatable)", "LIST")
    ] = None
    where: Annotated[
        Any,
        Option("claim", "only where this holds, as in 'age + 2*bmi <= 120' (repeatable)", "SUM"),
    ] = None

    def __post_init__(self) -> None:
        given = {key for key, value in vars(self).items() if not (value is None or value is False)}
        if len(given & FORMS.keys()) != 1:
            raise InputError("give one region: --prop, --box, --vnnlib, --range-of or --center")
        for form, options in FORMS.items():
            if form not in given and (strays := given.intersection(options)):
                raise InputError(f"--{min(strays).replace('_', '-')} applies only with --{form}")
        if self.center is not None and not given.intersection(PERTURBATION) - {"clip", "step"}:
            raise InputError("--center needs --radius, --brightness, --contrast or --directions")

    def read(
        self, network: Network, units: Units = "network", other: Network | None = None
    ) -> Sequence[Request]:
        """Return one request, or with `center` one for each sample. Only what is used is imported.

        Their regions are fitted to the networks.

        Args:
            units: Files are taken to be in these units, and a property is converted to them.
            other: The second network, whose header a property uses if the first has none.
        """
        intake = self.ruled(Intake.of(network, other))
        if self.prop is not None:
            holder = other if other and other.header and not network.header else network
            return [Request(fitted_to(self._property(self.prop, holder, units), intake))]
        if self.vnnlib is not None:
            return [_spec_request(self.vnnlib, network, other or network, intake)]
        return self.read_for(intake)

    def read_for(self, intake: Intake) -> Sequence[Request]:
        """Read a box, a range or samples, which need no more of the networks than their intake."""
        if self.box is not None:
            return [Request(_box(self.box, intake))]
        if self.range_of is not None:
            from reludiff.workflows.ranges import range_for

            return [Request(range_for(self.range_of, intake))]
        from reludiff.workflows.centres import SampleRegions

        changes = {name: getattr(self, name) for name in PERTURBATION}
        return _SampleRequests(SampleRegions(self.center, changes, intake))

    def read_whole(
        self, network: Network, units: Units = "network", other: Network | None = None
    ) -> Request:
        """Return the one request, or the regions around all the samples as one union."""
        return as_one(self.read(network, units, other))

    def ruled(self, intake: Intake) -> Intake:
        """Return an intake under the rules that these options state."""
        return intake._replace(rules=Rules.of(self.integers, self.one_hot, self.where))

    def _property(self, number: int, network: Network, units: Units) -> Region:
        from reludiff.paper import paper_property

        options = {name: getattr(self, name) for name in FORMS["prop"]}
        return paper_property(number, network, units=units, **options)


REGION_OPTIONS = rows_of(RegionSource)


def region_files(options: Mapping[str, Any]) -> list[str]:
    """Return the files that these options of a region name."""
    paths = (options[name] for name, option in REGION_OPTIONS.items() if option.is_path)
    return [os.fspath(path) for path in paths if is_path(path)]


def as_one(requests: Sequence[Request]) -> Request:
    """Return the only request, or the union of those around samples."""
    if isinstance(requests, _SampleRequests):
        return Request(requests.regions.union())
    return requests[0]


class _SampleRequests(Sequence[Request]):
    def __init__(self, regions: "SampleRegions") -> None:
        self.regions = regions

    def __len__(self) -> int:
        return len(self.regions.samples)

    @overload
    def __getitem__(self, index: int) -> Request: ...
    @overload
    def __getitem__(self, index: slice) -> list[Request]: ...
    def __getitem__(self, index: int | slice) -> Request | list[Request]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        return Request(self.regions.around(range(len(self))[index]))


def _box(box: Any, intake: Intake) -> Region:
    if not (is_path(box) or isinstance(box, Mapping)):
        return fitted_to(Region.of(box), intake)
    from reludiff.formats.boxes import box_for

    if is_path(box) and os.fspath(box).lower().endswith((".npy", ".npz")):
        raise InputError(f"{box}: --box takes JSON or CSV; for samples, give --center and --radius")
    return box_for(box, intake)


def _spec_request(spec: Any, a: Network, b: Network, intake: Intake) -> Request:
    from reludiff.formats.vnnlib import Spec, read_vnnlib

    spec = spec.fitted(a, b) if isinstance(spec, Spec) else read_vnnlib(spec, a, b)

    def posed() -> tuple[Region, Avoids]:
        region, question = spec.posed()
        return fitted_to(region, intake), question

    request = Request(fitted_to(spec.region, intake), spec.question, spec.is_of_one_model)
    return request if spec.question else request._replace(posed=posed)
