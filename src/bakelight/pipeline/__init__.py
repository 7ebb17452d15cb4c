"""What users do: make a scene, load it, score it and hand it on."""
