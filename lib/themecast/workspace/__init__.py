"""What a step is given: settings, the Spark session, scratch files and the tables."""

from themecast.workspace.workspace import Workspace

__all__ = ["Workspace"]
