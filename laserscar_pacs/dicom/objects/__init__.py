"""The objects that the node makes: the structured report, the overlay and the PDF.

It may import `dicom/reading/`.
"""
