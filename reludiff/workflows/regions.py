"""From the ways to name a region (a property, a box file, a spec, samples) to regions."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, overload

from reludiff.claim.options import Option, rows_of, whole
from reludiff.claim.perturbation import Perturbation
from reludiff.claim.question import Avoids
from reludiff.claim.region import Amount, Region
from reludiff.claim.result import Units
from reludiff.claim.values import fraction, fraction_or_file, number
from reludiff.network import Network
from reludiff.support.errors import InputError

if TYPE_CHECKING:
    from reludiff.formats.samples import Samples

PERTURBATION = ("radius", "brightness", "contrast", "directions", "clip", "step")

# Each form of region, and the options that go with it alone.
_FORMS = {
    "prop": ("perturb", "three_pixels", "pixels", "pixel_seed"),
    "box": (),
    "vnnlib": (),
    "center": PERTURBATION,
}


def _file(help: str) -> Option:
    return Option("claim", help, "FILE", is_path=True)


def _count(help: str, metavar: str, short: str = "") -> Option:
    return whole("claim", help, metavar, 0, 1 << 62, short)


class Request(NamedTuple):
    """A region, with the question of a two-network spec if it came from one.

    Attributes:
        requirement: If it came from a one-network spec, returns what that forbids.
    """

    region: Region
    question: Avoids | None = None
    requirement: Callable[[], Avoids] | None = None


@dataclass(frozen=True)
class RegionSource:
    """The region options of a command. Exactly one of `prop`, `box`, `vnnlib`, `center` is set."""

    box: Annotated[
        str | None,
        _file("JSON or CSV with the 'lower' and 'upper' end of each input, and any 'step'"),
    ] = None
    vnnlib: Annotated[str | None, _file("the inputs of a VNN-LIB spec, or a two-network spec")] = (
        None
    )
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

    def __post_init__(self) -> None:
        given = {key for key, value in vars(self).items() if not (value is None or value is False)}
        if len(given & _FORMS.keys()) != 1:
            raise InputError("give one region: --prop, --box, --vnnlib or --center")
        for form, options in _FORMS.items():
            if form not in given and (strays := given.intersection(options)):
                raise InputError(f"--{min(strays).replace('_', '-')} applies only with --{form}")
        if self.center is not None and not given.intersection(PERTURBATION) - {"clip", "step"}:
            raise InputError("--center needs --radius, --brightness, --contrast or --directions")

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
            return [_box_request(os.fspath(self.box), network)]
        if self.vnnlib is not None:
            return [_spec_request(os.fspath(self.vnnlib), network, other or network)]
        assert self.center is not None
        from reludiff.formats.samples import read_inputs

        samples = read_inputs(self.center, network.input_size)
        name = os.fspath(self.center) if _is_path(self.center) else "the samples"
        return _SampleRequests(samples, Perturbation(**perturbation_from(vars(self))), name)

    def read_whole(
        self, network: Network, units: Units = "network", other: Network | None = None
    ) -> Request:
        """Return the one request, or the regions around all the samples as one union."""
        requests = self.read(network, units, other)
        return requests.whole() if isinstance(requests, _SampleRequests) else requests[0]

    def _property(self, number: int, network: Network, units: Units) -> Region:
        from reludiff.paper import paper_property

        options = {name: getattr(self, name) for name in _FORMS["prop"]}
        return paper_property(number, network, units=units, **options)


REGION_OPTIONS = rows_of(RegionSource)


def perturbation_from(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `around` that these options give, with their files read."""
    from reludiff.formats.samples import read_values

    given = {name: options[name] for name in PERTURBATION if options[name] is not None}
    samples = next(filter(_is_path, (options["center"], options.get("inputs"))), None)
    return {name: read_values(x, samples) if _is_path(x) else x for name, x in given.items()}


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def region_files(options: Mapping[str, Any]) -> list[str]:
    """Return the files that these options of a region name."""
    paths = (options[name] for name, option in REGION_OPTIONS.items() if option.is_path)
    return [os.fspath(path) for path in paths if _is_path(path)]


class _SampleRequests(Sequence[Request]):
    """Builds each region when it is asked for, since it takes four times the sample's memory."""

    def __init__(self, samples: "Samples", perturbation: Perturbation, path: str) -> None:
        self._samples, self._perturbation, self._path = samples, perturbation, path
        # If a clip leaves a region empty, it is likely one of these: refuse it before the run.
        for index in {samples.flat.min(axis=1).argmin(), samples.flat.max(axis=1).argmax()}:
            self[int(index)]

    def whole(self) -> Request:
        if len(self) == 1:
            return self[0]
        name = f"any of the {len(self):,} samples of {self._path}"
        return Request(self._perturbation.region(self._samples.inputs, name))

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
        place = self._path if len(self) == 1 else f"sample {index} of {self._path}"
        try:
            return Request(self._perturbation.region(inputs[index : index + 1], place))
        except InputError as error:
            raise InputError(f"{place}: {error}") from error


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
    return Request(box if isinstance(box, Region) else Region([box], f"the box in {path}"))


def _spec_request(path: str, a: Network, b: Network) -> Request:
    from reludiff.formats.vnnlib import read_vnnlib

    spec = read_vnnlib(path)
    spec.check_fits(a, b)
    return Request(
        spec.region, spec.question, None if spec.question else lambda: spec.requirement()
    )
