"""What is kept of consent, suppression and unsubscribes."""
