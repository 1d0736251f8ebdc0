"""HL7 version 2: the result message, patient merges, and MLLP.

It may import `dicom/` and below, and knows nothing of the database.
"""
