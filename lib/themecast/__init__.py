"""Nightly features, next-spend predictions and message allocation on Spark and Delta."""
