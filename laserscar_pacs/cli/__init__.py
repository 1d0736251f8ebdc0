"""The `laserscar` command. Heavy imports stay inside commands, so that it starts quickly."""
