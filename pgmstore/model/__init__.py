"""Factors, CPDs, the two kinds of network, and evidence."""
