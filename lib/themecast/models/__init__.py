"""The next-theme models, behind `models.base.ThemeModel`, and merchant retrieval. No Spark."""
