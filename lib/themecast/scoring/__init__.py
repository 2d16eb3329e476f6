"""The batch scoring kernel and its Spark UDF."""
