"""The schema and all SQL, a file per subject."""
