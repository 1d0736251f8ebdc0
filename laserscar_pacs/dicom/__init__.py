"""The DICOM network and the objects that the node writes."""
