"""One reader for each layout of posed data set.

Each has a `read` that takes the data set's folder or one of its pose files, and gives None for any other layout.
`_read_layout` in capture/reader.py tries them in turn, so a new one is added there.
"""
