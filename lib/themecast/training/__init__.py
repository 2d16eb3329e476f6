"""Time splits, fitting, the registry and the gate."""
