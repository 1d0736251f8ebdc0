"""The programme's own grades: reading, matching and keeping them, and the locked test set.

Grades measure the node. Nothing here changes a study, and `jobs/pipeline` never imports it.
"""
