"""The work of the node, a folder for each purpose. The modules here are what all jobs share.

It may import anything but `service/`, `web/`, `cli/`, `demo/` and `api`.
"""
