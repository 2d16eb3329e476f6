"""Reads what senders report, and credits it to messages."""
