"""The queue and the cache: jobs, tasks, leases, results and workers."""
