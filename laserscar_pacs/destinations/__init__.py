"""The ways of sending something to another system, a module for each.

It may import `dicom/` and below, and knows nothing of the database.
"""
