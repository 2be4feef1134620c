"""The Numba kernels. Importing any of them loads Numba, which takes about a second."""
