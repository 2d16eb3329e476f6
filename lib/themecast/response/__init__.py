"""The response model: what a message adds to a customer's chance of converting."""
