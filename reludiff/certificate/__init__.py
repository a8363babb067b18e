"""Certificates, and a checker that shares no bounding code with the engine.

To audit it, read checker, tree, walk, cases, layers, ranges, lines and bounds, in that order.
"""

from reludiff.certificate.checker import Confirmation, check
from reludiff.certificate.contents import CertificateError

__all__ = ["CertificateError", "Confirmation", "check"]
