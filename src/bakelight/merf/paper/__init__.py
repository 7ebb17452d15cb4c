"""The paper's preset: a virtual triplane grid from a hash-encoded MLP, sampled by a proposal network."""
