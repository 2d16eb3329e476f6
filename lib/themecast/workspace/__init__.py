"""The Spark session, table schemas, Delta reads and writes, and the run manifest."""

from themecast.workspace.workspace import Workspace

__all__ = ["Workspace"]
