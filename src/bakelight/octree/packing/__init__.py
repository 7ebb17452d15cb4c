"""Our own compression. docs/formats.md specifies what it stores."""
