"""The DICOM standard: reading headers, the network, and the objects that the node makes.

It may import `imaging/` and below, but not `db/` or `destinations/`.
"""
