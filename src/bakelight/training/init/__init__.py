"""What is worked out from the photos before training: the hull, sparse points, and whether the poses fit."""
