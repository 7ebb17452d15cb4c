"""What the machine offers: cores, memory and a cache folder. Nothing here may affect a compiled kernel."""
