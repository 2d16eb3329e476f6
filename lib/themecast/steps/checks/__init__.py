"""`themecast check`: mistakes and audiences, with nothing written."""
