"""The parts that both methods' fields are built from."""
