"""What earlier nights published and sent, which learning and deciding both read."""
