"""Learns when and where to send from late feedback. NumPy and Arrow only."""
