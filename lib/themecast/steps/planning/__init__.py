"""Forecasting the coming nights. No other stage depends on it."""
