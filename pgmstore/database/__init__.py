"""The schema and all SQL. Connections and what all subjects share are here; each subject has a package."""
