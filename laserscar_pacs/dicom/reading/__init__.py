"""Reading a received file without decoding its pixels: its header, values and digests.

It imports neither `dicom/network/` nor `dicom/objects/`.
"""
