"""Elimination orders, plans, kernels and the engines that use them."""
