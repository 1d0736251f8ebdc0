"""A whole node, a camera and a PACS on one machine, to try the product with.

It may import anything but `cli/`.
"""
