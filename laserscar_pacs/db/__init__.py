"""Tables, queue claims and result queries."""
