"""The work of the node, one module a verb."""
