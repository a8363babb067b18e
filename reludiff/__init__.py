"""Prove that a changed neural network stays within epsilon of the original.

Each name is imported when it is first used, so that a command pays only for what it runs.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_EXPORTS = {
    "adequacy": (
        "analyse_mutants",
        "analyse_training",
        "coverage",
        "generate",
        "profile",
        "select",
    ),
    "batches.runs": ("batch",),
    "certificate": ("CertificateError", "Confirmation", "check"),
    "compression.search": ("Compression", "compress"),
    "engine.api": ("assert_equivalent", "bound", "verify"),
    "errors": ("InputError",),
    "formats.boxes": ("read_box",),
    "formats.networks": ("load", "save"),
    "formats.samples": ("read_labels", "read_samples"),
    "formats.vnnlib": ("read_vnnlib",),
    "network": ("Network",),
    "paper": ("paper_property",),
    "region": ("Box", "Region"),
    "report": ("write_batch_report", "write_difftest_report", "write_report"),
    "result": ("Counterexample", "Result"),
    "testing.compare": ("difftest",),
    "testing.findings": ("Comparison",),
    "testing.fuzz": ("fuzz",),
    "transforms.prune": ("prune",),
    "transforms.subtract": ("subtract",),
    "transforms.truncate": ("truncate",),
    "claim.units": ("in_raw_units",),
}

if TYPE_CHECKING:
    from reludiff.adequacy import analyse_mutants as analyse_mutants
    from reludiff.adequacy import analyse_training as analyse_training
    from reludiff.adequacy import coverage as coverage
    from reludiff.adequacy import generate as generate
    from reludiff.adequacy import profile as profile
    from reludiff.adequacy import select as select
    from reludiff.batches.runs import batch as batch
    from reludiff.certificate import CertificateError as CertificateError
    from reludiff.certificate import Confirmation as Confirmation
    from reludiff.certificate import check as check
    from reludiff.claim.units import in_raw_units as in_raw_units
    from reludiff.compression.search import Compression as Compression
    from reludiff.compression.search import compress as compress
    from reludiff.engine.api import assert_equivalent as assert_equivalent
    from reludiff.engine.api import bound as bound
    from reludiff.engine.api import verify as verify
    from reludiff.errors import InputError as InputError
    from reludiff.formats.boxes import read_box as read_box
    from reludiff.formats.networks import load as load
    from reludiff.formats.networks import save as save
    from reludiff.formats.samples import read_labels as read_labels
    from reludiff.formats.samples import read_samples as read_samples
    from reludiff.formats.vnnlib import read_vnnlib as read_vnnlib
    from reludiff.network import Network as Network
    from reludiff.paper import paper_property as paper_property
    from reludiff.region import Box as Box
    from reludiff.region import Region as Region
    from reludiff.report import write_batch_report as write_batch_report
    from reludiff.report import write_difftest_report as write_difftest_report
    from reludiff.report import write_report as write_report
    from reludiff.result import Counterexample as Counterexample
    from reludiff.result import Result as Result
    from reludiff.testing.compare import difftest as difftest
    from reludiff.testing.findings import Comparison as Comparison
    from reludiff.testing.fuzz import fuzz as fuzz
    from reludiff.transforms.prune import prune as prune
    from reludiff.transforms.subtract import subtract as subtract
    from reludiff.transforms.truncate import truncate as truncate
else:
    _MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]
