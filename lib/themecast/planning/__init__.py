"""Forecasts the coming nights, by running the night's own rules and solver on a sample."""
