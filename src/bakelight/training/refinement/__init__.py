"""Correcting each photo's exposure and pose during training."""
