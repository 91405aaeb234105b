"""What selfrag adds to the paper's algorithm. The `paper` preset uses none of it."""
