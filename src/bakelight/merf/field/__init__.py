"""The continuous field that finds the surfaces."""
