"""The site's settings and its key."""
