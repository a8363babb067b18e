"""Certificates, and a checker that shares no bounding code with the engine.

To audit it, read `checker` and then `trusted`. The other modules only propose steps to those.
"""

from reludiff.certificate.checker import check
from reludiff.certificate.contents import CertificateError, Confirmation

__all__ = ["CertificateError", "Confirmation", "check"]
