"""The report's figures, as SVG.

No name of the user's goes into a figure, where matplotlib would read `$` as mathematics: layers
and inputs appear by number, and their names in the tables beside them. Nothing here touches
pyplot or matplotlib's global settings.
"""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reludiff.claim.result import Progress
from reludiff.report.measures import Slice
from reludiff.support.arrays import Floats
from reludiff.support.errors import require

_BLUE, _ORANGE, _RED = "#0b62c4", "#d9730d", "#c62828"
_WIDTH = 7.0
_OF_STANDING = {
    "proved": "#1a7f37",
    "broken": _RED,
    "unstable": "#8250df",
    "open": "#bf8700",
    "empty": "#6e7781",
}
_DIFFERENCE = "|B - A|"
# matplotlib's own arithmetic on axis limits overflows not far beyond this.
LARGEST = 1e100


def bounds_over_time(history: Sequence[Progress], epsilon: float | None) -> bytes:
    """Draw the proved bound and the largest difference found, as they close in."""
    figure, (axes,) = _new(3.2)
    seconds = [point.seconds for point in history]
    upper = _drawable([point.upper_bound for point in history])
    lower = _drawable([point.lower_bound for point in history])
    axes.step(seconds, upper, ".-", where="post", color=_BLUE, label="proved bound")
    axes.step(seconds, lower, ".-", where="post", color=_ORANGE, label="largest found")
    if epsilon is not None and epsilon < LARGEST:
        axes.axhline(epsilon, color=_RED, linestyle="--", label="epsilon")
    axes.set(xlabel="seconds", xscale=_scale(_drawable(seconds)))
    axes.set(ylabel=_DIFFERENCE, yscale=_scale(upper, lower))
    return _svg(figure, legend=True)


def errors_by_layer(layers: Sequence[int], series: Mapping[str, Sequence[float | None]]) -> bytes:
    """Draw one or two errors of each layer, as bars."""
    figure, (axes,) = _new(2.8)
    heights = [_drawable(errors) for errors in series.values()]
    width = 0.8 / len(series)
    for k, label in enumerate(series):
        places = np.add(layers, width * (k + 0.5) - 0.4)
        axes.bar(places, heights[k], width, color=(_BLUE, _ORANGE)[k], label=label)
    axes.set(xlabel="layer", ylabel="error", yscale=_scale(*heights))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    return _svg(figure, legend=True)


def heat_map(cut: Slice, names: Sequence[str], epsilon: float | None) -> bytes:
    """Draw the difference over two inputs, or as a curve where only one is free."""
    figure, (axes,) = _new(4.6 if len(cut.inputs) == 2 else 3.0)
    values, ticks = _drawable(cut.differences), [_drawable(axis) for axis in cut.axes]
    axes.set_xlabel(names[0])
    axes.locator_params(axis="x", nbins=5)
    if len(cut.inputs) == 1:
        axes.plot(ticks[0], values, color=_BLUE)
        axes.set_ylabel(_DIFFERENCE)
        if cut.crosses(epsilon):
            axes.axhline(epsilon, color=_RED, linestyle="--")
        return _svg(figure)
    mesh = axes.pcolormesh(*ticks, values.T, shading="nearest", rasterized=True)
    figure.colorbar(mesh, label=_DIFFERENCE)
    if cut.crosses(epsilon):
        axes.contour(*ticks, values.T, [epsilon], colors=_RED, linestyles="--")
    axes.plot(*cut.point, "X", color="white", markeredgecolor="black", markersize=11, clip_on=False)
    axes.set_ylabel(names[1])
    return _svg(figure)


def pictures(centre: Floats, witness: Floats) -> bytes:
    """Draw an image input beside its region's centre, and the change. Both are (H, W, channels)."""
    figure, panels = _new(2.8, columns=3)
    *images, change, reach = _scaled(centre, witness)
    for axes, image in zip(panels, images, strict=False):
        axes.imshow(image, interpolation="nearest")
    reach = reach or 1.0
    drawn = panels[2].imshow(change, "RdBu_r", vmin=-reach, vmax=reach, interpolation="nearest")
    figure.colorbar(drawn, shrink=0.8)
    for axes, title in zip(panels, ("centre of the region", "this input", "change"), strict=True):
        axes.set(title=title, xticks=[], yticks=[])
    return _svg(figure)


def thumbnails(centre: Floats, witness: Floats) -> tuple[bytes, bytes, bytes, float]:
    """Return the same three pictures as PNG, pixel for pixel, and the largest change."""
    *images, change, reach = _scaled(centre, witness)
    first, second = map(_png, images)
    return first, second, _png(change / (reach or 1.0), cmap="RdBu_r", vmin=-1.5, vmax=1.5), reach


def spread(
    proved: Sequence[float | None],
    found: Sequence[float | None],
    kinds: Sequence[tuple[str, str]],
    is_margin: bool,
    limit: float | None,
) -> bytes:
    """Draw a line for each sample from what is found to what is proved, the worst on the left.

    `kinds` has each sample's standing, and its label.
    """
    figure, (axes,) = _new(3.2)
    ends, dots = _drawable(proved), _drawable(found)
    rank = np.where(np.isnan(dots), ends, dots) * (1 if is_margin else -1)
    places = 1 + np.argsort(np.argsort(rank, kind="stable"))
    width = float(np.clip(200 / len(kinds), 0.5, 6))
    for standing, label in sorted(set(kinds), key=lambda kind: [*_OF_STANDING].index(kind[0])):
        own, colour = np.array([kind[0] == standing for kind in kinds]), _OF_STANDING[standing]
        axes.vlines(places[own], dots[own], ends[own], colour, linewidth=width, alpha=0.4)
        axes.plot(places[own], ends[own], "_", color=colour, markersize=2 * width)
        axes.plot(places[own], dots[own], "o", color=colour, markersize=2 + width, label=label)
    if limit is not None and limit < LARGEST:
        axes.axhline(limit, color=_RED, ls="--", linewidth=1, label="epsilon" * (not is_margin))
    axes.set(xlabel="samples, the worst first", ylabel="margin" if is_margin else _DIFFERENCE)
    if is_margin:  # a bound that is far from a proof must not flatten the rest
        reach = np.nanmax(np.abs(dots), initial=0.0)
        axes.set_ylim(bottom=max(axes.get_ylim()[0], -2 * reach) if reach else None)
    else:
        axes.set_yscale(_scale(ends, dots, _drawable([limit])))
    axes.locator_params(axis="x", integer=True)
    return _svg(figure, legend=True)


def curves_along(
    name: str, curves: Mapping[int, tuple[Floats, Floats]], named: int, epsilon: float | None
) -> bytes:
    """Draw each sample's difference over a parameter. The first few are coloured and `named`."""
    figure, (axes,) = _new(3.2)
    for rank, (sample, (values, differences)) in enumerate(curves.items()):
        style = {"label": f"sample {sample}", "zorder": 3}
        if rank >= named:
            style = {"color": "#afb8c1", "linewidth": 0.6}
        axes.plot(values, _drawable(differences), **style)
    if epsilon is not None and epsilon < 3 * axes.get_ylim()[1]:
        axes.axhline(epsilon, color="black", linestyle="--", linewidth=1, label="epsilon")
    axes.set(xlabel=f"change of {name}", ylabel=_DIFFERENCE, ylim=(0, None))
    return _svg(figure, legend=True)


def decided_in_time(seconds: Sequence[float], total: int) -> bytes:
    """Draw how many of a batch's instances took at most each time."""
    figure, (axes,) = _new(3.0)
    times = np.sort(seconds)
    axes.step(times, np.arange(1, len(times) + 1), ".-", where="post", color=_BLUE)
    axes.set(xlabel="seconds for one instance", ylabel="instances decided", xscale=_scale(times))
    axes.set_ylim(0, 1.05 * total)
    axes.locator_params(axis="y", integer=True)
    return _svg(figure)


def _new(height: float, columns: int = 1) -> tuple[Any, Any]:
    figure = require("matplotlib.figure", "report").Figure((_WIDTH, height), layout="constrained")
    return figure, figure.subplots(1, columns, squeeze=False)[0]


def _scaled(centre: Floats, witness: Floats) -> tuple[Floats, Floats, Floats, float]:
    """Return both images as RGB on one scale, each pixel's largest change, and their largest."""
    low, high = min(centre.min(), witness.min()), max(centre.max(), witness.max())
    first, second = (
        np.broadcast_to(((x - low) / (high - low or 1.0)).clip(0, 1), (*x.shape[:2], 3))
        for x in (centre, witness)
    )
    change = witness - centre
    change = np.take_along_axis(change, np.abs(change).argmax(2, keepdims=True), 2)[..., 0]
    return first, second, change, float(np.abs(change).max())


def _png(image: Floats, **colours: Any) -> bytes:
    buffer = io.BytesIO()
    require("matplotlib.image", "report").imsave(buffer, image, format="png", **colours)
    return buffer.getvalue()


def _drawable(values: Any) -> Floats:
    """Turn what is missing or off any scale into NaN, which matplotlib leaves out."""
    array = np.array(values, np.float64)
    return np.where(np.abs(array) < LARGEST, array, np.nan)


def _scale(*series: Floats) -> str:
    values = np.concatenate(series)
    positive = values[values > 0]
    return "log" if positive.size and positive.max() > 30 * positive.min() else "linear"


def _svg(figure: Any, legend: bool = False) -> bytes:
    if legend:
        figure.legend(loc="outside upper right", ncols=5, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
