"""The DICOM network: the listener, outgoing associations, search and storage commitment.

It may import `dicom/objects/` and `dicom/reading/`.
"""
