"""Model files and drawings."""
