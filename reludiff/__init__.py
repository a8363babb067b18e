"""Prove that a changed neural network stays within epsilon of the original.

Each name is imported when it is first used, so that a command pays only for what it runs.
These names are public, as are `reludiff.adequacy`, `reludiff.claim.question` and
`reludiff.paper.folder.shipped_file`. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.2.0"

_EXPORTS = {
    "adequacy": (
        "analyse_mutants",
        "analyse_training",
        "coverage",
        "generate",
        "profile",
        "select",
    ),
    "certificate": ("CertificateError", "Confirmation", "check"),
    "claim.constraints": ("Halfspace",),
    "claim.question": ("Avoids", "Case", "Constraint", "HowFar", "SameClass", "Within"),
    "claim.region": ("Box", "Region"),
    "claim.result": ("Counterexample", "Result"),
    "claim.sign_off": ("SignOff", "Tally"),
    "claim.untied": ("Untied",),
    "formats.boxes": ("read_box",),
    "formats.networks": ("load", "save"),
    "formats.samples": ("read_labels", "read_samples"),
    "formats.vnnlib": ("read_vnnlib",),
    "network": ("Network",),
    "paper": ("paper_property",),
    "report.assertion": ("NotProved", "assert_equivalent"),
    "report.batch_page": ("write_batch_report",),
    "report.difftest_page": ("write_difftest_report",),
    "report.verify_page": ("write_report",),
    "support.errors": ("InputError",),
    "testing.compare": ("difftest",),
    "testing.findings": ("Comparison",),
    "testing.fuzz": ("fuzz",),
    "transforms.prune": ("prune",),
    "transforms.subtract": ("subtract",),
    "transforms.truncate": ("truncate",),
    "workflows.api": ("bound", "in_raw_units", "verify"),
    "workflows.batch": ("batch",),
    "workflows.centres": ("around",),
    "workflows.ranges": ("range_of",),
    "workflows.compress": ("Compression", "compress"),
}

if TYPE_CHECKING:
    from reludiff.adequacy import analyse_mutants as analyse_mutants
    from reludiff.adequacy import analyse_training as analyse_training
    from reludiff.adequacy import coverage as coverage
    from reludiff.adequacy import generate as generate
    from reludiff.adequacy import profile as profile
    from reludiff.adequacy import select as select
    from reludiff.certificate import CertificateError as CertificateError
    from reludiff.certificate import Confirmation as Confirmation
    from reludiff.certificate import check as check
    from reludiff.claim.constraints import Halfspace as Halfspace
    from reludiff.claim.question import Avoids as Avoids
    from reludiff.claim.question import Case as Case
    from reludiff.claim.question import Constraint as Constraint
    from reludiff.claim.question import HowFar as HowFar
    from reludiff.claim.question import SameClass as SameClass
    from reludiff.claim.question import Within as Within
    from reludiff.claim.region import Box as Box
    from reludiff.claim.region import Region as Region
    from reludiff.claim.result import Counterexample as Counterexample
    from reludiff.claim.result import Result as Result
    from reludiff.claim.sign_off import SignOff as SignOff
    from reludiff.claim.sign_off import Tally as Tally
    from reludiff.claim.untied import Untied as Untied
    from reludiff.formats.boxes import read_box as read_box
    from reludiff.formats.networks import load as load
    from reludiff.formats.networks import save as save
    from reludiff.formats.samples import read_labels as read_labels
    from reludiff.formats.samples import read_samples as read_samples
    from reludiff.formats.vnnlib import read_vnnlib as read_vnnlib
    from reludiff.network import Network as Network
    from reludiff.paper import paper_property as paper_property
    from reludiff.report.assertion import NotProved as NotProved
    from reludiff.report.assertion import assert_equivalent as assert_equivalent
    from reludiff.report.batch_page import write_batch_report as write_batch_report
    from reludiff.report.difftest_page import write_difftest_report as write_difftest_report
    from reludiff.report.verify_page import write_report as write_report
    from reludiff.support.errors import InputError as InputError
    from reludiff.testing.compare import difftest as difftest
    from reludiff.testing.findings import Comparison as Comparison
    from reludiff.testing.fuzz import fuzz as fuzz
    from reludiff.transforms.prune import prune as prune
    from reludiff.transforms.subtract import subtract as subtract
    from reludiff.transforms.truncate import truncate as truncate
    from reludiff.workflows.api import bound as bound
    from reludiff.workflows.api import in_raw_units as in_raw_units
    from reludiff.workflows.api import verify as verify
    from reludiff.workflows.batch import batch as batch
    from reludiff.workflows.centres import around as around
    from reludiff.workflows.compress import Compression as Compression
    from reludiff.workflows.compress import compress as compress
    from reludiff.workflows.ranges import range_of as range_of
else:
    _MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]
