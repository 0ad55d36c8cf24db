"""What the validator checks once a request is canonical."""
