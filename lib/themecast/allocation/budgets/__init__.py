"""Budgets whose messages differ in what they spend: by offer, by channel or by reward."""
