"""Handing messages to the sender, and the record of what went out."""
