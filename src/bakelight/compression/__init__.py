"""What both methods' compressors share: the entropy coder, rate control and the error as people see it."""
