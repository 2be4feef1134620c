"""Speed targets, each a ratio to a baseline that runs beside pgmstore in the same run."""
