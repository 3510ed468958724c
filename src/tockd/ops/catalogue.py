"""Every module of operations. Importing them is what fills the registry."""

from tockd.ops import (
    applying,
    control,
    forecast,
    inspecting,
    jobs,
    repair,
    secrets,
    site,
    submitting,
    timetable,
    variables,
    waiting,
    watching,
    why,
)

__all__ = [
    "applying",
    "control",
    "forecast",
    "inspecting",
    "jobs",
    "repair",
    "secrets",
    "site",
    "submitting",
    "timetable",
    "variables",
    "waiting",
    "watching",
    "why",
]
