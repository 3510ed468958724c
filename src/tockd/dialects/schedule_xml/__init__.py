"""XML schedules: a `<schedule>` file becomes one job."""
