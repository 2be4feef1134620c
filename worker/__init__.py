"""`pgmstore worker`: processes that each run a Celery worker, under one that replaces those that die."""
