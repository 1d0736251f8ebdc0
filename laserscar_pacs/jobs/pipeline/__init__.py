"""The path of an image: ingest, score, triage and report, in that order.

Of the other jobs it may import only `delivery/`.
"""
