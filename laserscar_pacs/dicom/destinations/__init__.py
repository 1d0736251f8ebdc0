"""What goes to a destination, and each way of sending it."""
