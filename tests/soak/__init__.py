"""Many jobs from several clients, while workers, clients, Redis and PostgreSQL fail at random."""
