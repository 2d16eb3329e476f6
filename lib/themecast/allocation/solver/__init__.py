"""Maximises total value under per-customer and shared limits. It knows no campaigns, no Spark."""
