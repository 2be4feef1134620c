"""Coverage-guided fuzzing of the readers of model files."""
