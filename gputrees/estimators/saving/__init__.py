"""Estimators as versioned state, which files and pickles both hold."""
