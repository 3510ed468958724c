"""Plays the site forward in memory. It only reads the store."""
