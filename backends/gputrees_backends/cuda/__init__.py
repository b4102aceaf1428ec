"""The CUDA backend: CuPy arrays and CUDA C++ kernels, compiled by NVRTC at first use."""
