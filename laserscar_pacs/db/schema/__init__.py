"""The declared tables, views and triggers, and running the migrations that create them.

Queries import the tables from `db.tables`. Nothing here imports a query.
"""
