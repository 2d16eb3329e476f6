"""What was handed to the sender, withheld or replaced."""
