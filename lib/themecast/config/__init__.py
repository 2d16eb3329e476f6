"""The settings, as Pydantic models."""
