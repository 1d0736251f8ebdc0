"""Queries that list results for people and programs: filters, views, history, the worklist.

It may import the rest of `db/`.
"""
