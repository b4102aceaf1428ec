"""The CPU backend: NumPy arrays and Numba kernels."""
