"""The properties of the ReluDiff paper (Paulsen, Wang and Wang, ICSE 2020), and its data."""

from reludiff.paper.folder import data_file, data_folder
from reludiff.paper.numbering import paper_property

__all__ = ["data_file", "data_folder", "paper_property"]
