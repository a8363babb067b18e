"""From the ways to name a region (a property, a box file, a spec, samples) to regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple, overload

from reludiff.claim.options import Option, rows_of, whole
from reludiff.claim.question import Avoids
from reludiff.claim.region import Box, Region, box_around, nearness
from reludiff.claim.result import Units
from reludiff.claim.values import number
from reludiff.network import Network
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from reludiff.formats.samples import Samples

# Each form of region, and the options that go with it alone.
_FORMS = {
    "prop": ("perturb", "three_pixels", "pixels", "pixel_seed"),
    "box": (),
    "vnnlib": (),
    "center": ("radius", "clip"),
}


def _file(help: str) -> Option:
    return Option("claim", help, "FILE", is_path=True)


def _count(help: str, metavar: str, short: str = "") -> Option:
    return whole("claim", help, metavar, 0, 1 << 62, short)


class Request(NamedTuple):
    """A region, with the question of a two-network spec if it came from one."""

    region: Region
    question: Avoids | None = None


@dataclass(frozen=True)
class RegionSource:
    """The region options of a command. Exactly one of `prop`, `box`, `vnnlib`, `center` is set."""

    box: Annotated[
        str | None, _file("JSON or CSV with the 'lower' and 'upper' end of each input")
    ] = None
    vnnlib: Annotated[str | None, _file("the inputs of a VNN-LIB spec, or a two-network spec")] = (
        None
    )
    center: Annotated[str | None, _file("a box around each sample of a .npy, .npz or CSV file")] = (
        None
    )
    radius: Annotated[
        float | None, Option("claim", "how far each input may move from --center", "R", number)
    ] = None
    clip: Annotated[
        tuple[float, float] | None,
        Option("claim", "keep those boxes in this range", ("LO", "HI"), number),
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

    def __post_init__(self) -> None:
        given = {key for key, value in vars(self).items() if not (value is None or value is False)}
        if len(given & _FORMS.keys()) != 1:
            raise InputError("give one region: --prop, --box, --vnnlib or --center")
        for form, options in _FORMS.items():
            if form not in given and (strays := given.intersection(options)):
                raise InputError(f"--{min(strays).replace('_', '-')} applies only with --{form}")
        if self.center is not None and self.radius is None:
            raise InputError("--center needs --radius")

    def read(
        self, network: Network, units: Units = "network", other: Network | None = None
    ) -> Sequence[Request]:
        """Return one request, or with `center` one for each sample. Only what is used is imported.

        Args:
            units: Files are taken to be in these units, and a property is converted to them.
            other: The second network, whose header a property uses if the first has none.
        """
        if self.prop is not None:
            holder = other if other and other.header and not network.header else network
            return [Request(self._property(self.prop, holder, units))]
        if self.box is not None:
            return [_box_request(self.box, network)]
        if self.vnnlib is not None:
            return [_spec_request(self.vnnlib, network, other or network)]
        assert self.center is not None
        from reludiff.formats.samples import read_inputs

        samples = read_inputs(self.center, network.input_size)
        return _SampleRequests(samples, self)

    def read_whole(
        self, network: Network, units: Units = "network", other: Network | None = None
    ) -> Request:
        """Return the one request, or the boxes around all the samples as one union."""
        requests = self.read(network, units, other)
        if len(requests) == 1:
            return requests[0]
        samples = f"any of the {len(requests):,} samples of {self.center}"
        boxes = [request.region.boxes[0] for request in requests]
        assert self.radius is not None
        return Request(Region(boxes, nearness(samples, self.radius, self.clip)))

    def _property(self, number: int, network: Network, units: Units) -> Region:
        from reludiff.paper import paper_property

        options = {name: getattr(self, name) for name in _FORMS["prop"]}
        return paper_property(number, network, units=units, **options)


REGION_OPTIONS = rows_of(RegionSource)


class _SampleRequests(Sequence[Request]):
    """Builds each box when it is asked for, since it takes four times the sample's memory."""

    def __init__(self, samples: "Samples", source: RegionSource) -> None:
        self._samples, self._source = samples, source
        # If any box is empty, one of these is: refuse it now, and not hours into a run.
        for index in (samples.flat.min(axis=1).argmin(), samples.flat.max(axis=1).argmax()):
            self[int(index)]

    def __len__(self) -> int:
        return len(self._samples.inputs)

    @overload
    def __getitem__(self, index: int) -> Request: ...
    @overload
    def __getitem__(self, index: slice) -> list[Request]: ...
    def __getitem__(self, index: int | slice) -> Request | list[Request]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        inputs, index = self._samples.inputs, range(len(self))[index]
        source = self._source
        place = f"{source.center}" if len(self) == 1 else f"sample {index} of {source.center}"
        assert source.radius is not None
        try:
            box = box_around(Box(inputs[index], inputs[index]), source.radius, source.clip)
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
        return Request(Region([box], nearness(place, source.radius, source.clip)))


def _box_request(path: str, network: Network) -> Request:
    from reludiff.formats.boxes import read_box

    if path.lower().endswith((".npy", ".npz")):
        raise InputError(
            f"{path}: --box takes JSON or CSV; for samples, give --center and --radius"
        )
    box = read_box(path)
    if box.size != network.input_size:
        raise InputError(
            f"{path} has {box.size} inputs, but {network.name} has {network.input_size}"
        )
    return Request(Region([box], f"the box in {path}"))


def _spec_request(path: str, a: Network, b: Network) -> Request:
    from reludiff.formats.vnnlib import read_vnnlib

    spec = read_vnnlib(path)
    spec.check_fits(a, b)
    return Request(spec.region, spec.question)
