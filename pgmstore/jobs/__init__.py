"""Submitting, claiming, executing and recovering jobs."""
