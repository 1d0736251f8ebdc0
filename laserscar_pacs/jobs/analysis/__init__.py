"""Figures about results: statistics, drift, the silent trial and comparing models.

It may import any other job. `pipeline/` and `delivery/` never import it.
"""
