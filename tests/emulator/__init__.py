"""Runs the CUDA backend with no GPU: its own .cu sources and host code, with only `cuda.runtime` replaced.

It shows wrong indexing, missing barriers, divergent warps, uninitialised memory and mismatched arguments. It is not
a race detector, and says nothing of speed.
"""
