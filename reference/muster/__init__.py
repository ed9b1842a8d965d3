"""The reference implementation of Muster: `core` decides, and `runtime` acts."""

from muster.core.refusal import Code, Refusal
from muster.core.registry.row import Row, Status
from muster.core.registry.table import Table, parse_table

__all__ = ["Code", "Refusal", "Row", "Status", "Table", "parse_table"]
