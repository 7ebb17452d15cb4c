"""Photos with their cameras: reading them where they are given, and finding them where they are not."""
