"""Queries on work in hand: the scoring queue, the outbox, their leases, runs and heartbeats.

It may import the rest of `db/`.
"""
