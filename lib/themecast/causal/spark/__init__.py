"""The Spark side of causal estimates: DataFrames in; DataFrames or small sums out."""
