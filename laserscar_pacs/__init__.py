"""A DICOM node that finds laser-treatment scars in fundus photographs."""
