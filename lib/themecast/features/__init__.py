"""Point-in-time customer histories and the features declared on them."""
