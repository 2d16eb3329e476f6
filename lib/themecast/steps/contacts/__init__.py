"""Who may be contacted, and by which key: consent, suppression and unsubscribes."""
