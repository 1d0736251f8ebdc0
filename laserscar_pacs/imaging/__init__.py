"""From a file to the square crop that the networks see, and whether it can be judged."""
