"""Models over time: adding and activating them, rescoring, backfill and the training export.

It may import any other job. `pipeline/` and `delivery/` never import it.
"""
