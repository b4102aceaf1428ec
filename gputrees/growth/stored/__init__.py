"""The search of boosting: splits come from stored histograms, and the larger child's is found by subtraction."""
