"""The transformer: an encoder of past purchases, and a head that knows the cutoff."""
