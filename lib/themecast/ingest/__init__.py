"""File readers, row checks and category-to-theme maps."""
