"""The page that tells how well a scene came out, and why."""
