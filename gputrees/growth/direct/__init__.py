"""The search for splits that works straight from a node's rows, and stores nothing between levels.

It suits trees that are deep, or that draw few features for each node. All but `search` are team formulas.
"""
