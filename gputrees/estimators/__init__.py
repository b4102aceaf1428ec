"""The scikit-learn estimators, a module for each family."""
