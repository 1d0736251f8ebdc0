"""What comes in besides DICOM associations: files in folders, and patient merges by HL7.

It may import `jobs/pipeline/`, `jobs/corrections/` and below.
"""
