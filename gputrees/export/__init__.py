"""Fitted models in the formats of other libraries, from a plain description of each."""
