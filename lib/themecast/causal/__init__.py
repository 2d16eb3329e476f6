"""What the messages caused: off-policy estimates, holdout comparisons and uplift models."""
