"""Table schemas: one module per stage."""

from themecast.tables.schema import Column, Table

__all__ = ["Column", "Table"]
