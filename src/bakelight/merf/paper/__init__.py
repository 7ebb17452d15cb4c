"""The published recipe: a virtual lattice from a hash-encoded MLP, sampled by a proposal network."""
