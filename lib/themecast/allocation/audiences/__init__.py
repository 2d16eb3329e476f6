"""Who may get each campaign: audience lists, rules on purchases, and SQL conditions."""
