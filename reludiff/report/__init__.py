"""Self-contained HTML pages for a reviewer. They need the extra `report`."""

from reludiff.report.batches import write_batch_report
from reludiff.report.difftests import write_difftest_report
from reludiff.report.page import check_report
from reludiff.report.verification import write_report

__all__ = ["check_report", "write_batch_report", "write_difftest_report", "write_report"]
