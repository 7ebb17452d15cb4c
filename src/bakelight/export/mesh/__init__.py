"""A scene's surface, as points or a mesh."""
