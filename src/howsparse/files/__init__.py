"""Readers for tables, arrays, genotypes and summary statistics, as users save them."""

from howsparse.files._data import Data, input_files, read_data
from howsparse.files._format import Format
from howsparse.files._gwas import read_associations
from howsparse.files._kinship import read_kinship
from howsparse.files._notes import FileNote, ReadingDetail
from howsparse.files._panel import read_panel
from howsparse.files._regions import read_regions, read_sets
from howsparse.files._summary import Summary, read_summary
from howsparse.genetics import Associations, Panel, Variants

__all__ = [
    "Associations",
    "Data",
    "FileNote",
    "Format",
    "Panel",
    "ReadingDetail",
    "Summary",
    "Variants",
    "input_files",
    "read_associations",
    "read_data",
    "read_kinship",
    "read_panel",
    "read_regions",
    "read_sets",
    "read_summary",
]
