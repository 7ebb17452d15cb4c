"""Films: camera paths, and encoding their frames."""
