"""Each module here registers its pages and their actions when it is imported."""
