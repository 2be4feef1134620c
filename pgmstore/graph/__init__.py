"""Separation, moralisation and chordality: names, no numbers."""
