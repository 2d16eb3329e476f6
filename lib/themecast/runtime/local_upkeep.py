from typing import Any


def upkeep_of(workspace: Any) -> Any:
    return workspace.upkeep
