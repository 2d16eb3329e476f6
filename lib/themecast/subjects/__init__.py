"""Scores for what campaigns are about: several themes, merchants, or no theme."""
