"""The pgmstore command."""
