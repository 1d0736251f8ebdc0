"""The kinds of destination: a module for each, which implements `protocol.Sender`.

It may import `dicom/` and below, and knows nothing of the database.
"""
