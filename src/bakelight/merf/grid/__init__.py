"""The stored scene: three planes and a sparse grid (together the *triplane grid*), and rendering them."""
