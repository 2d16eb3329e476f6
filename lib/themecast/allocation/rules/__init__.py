"""The campaigns' and customers' rules, applied to plain arrays. No Spark."""
