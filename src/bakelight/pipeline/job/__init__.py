"""A job in its output folder: all that knows about files on disk, signals, ranks and resuming."""
