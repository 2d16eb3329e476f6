"""Accuracy and calibration, from sums that merge across shards and workers."""
