"""Losses: each is a few formulas, a link and a start value."""
