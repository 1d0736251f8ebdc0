"""The review page, the web API, and the probes: thin shells over jobs and queries.

It may import `jobs/` and below.
"""
