"""Instants, durations and schedules. Pure: the time is always passed in."""
