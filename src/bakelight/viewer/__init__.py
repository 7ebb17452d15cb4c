"""The web viewer: its sources (`web/`), the pages that carry it, and a server for one scene."""
