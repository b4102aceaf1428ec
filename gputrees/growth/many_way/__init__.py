"""Grows ID3 and C4.5 trees, whose splits have a child for each category and may share a row among their children.

The device holds the rows, and works on a whole level at a time. The host holds the nodes.
"""
