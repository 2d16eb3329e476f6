"""Reads deliveries, clicks and conversions, and credits them to messages."""
