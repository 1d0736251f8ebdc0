"""Keeping a node running: status, problems, doctor, verify, backup, retention and accounts.

It may import any other job. `pipeline/` and `delivery/` never import it.
"""
