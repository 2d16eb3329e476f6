"""Gathers each customer's facts in Spark, and runs the solver's passes there."""
