"""From a YAML or JSON file to plain job mappings."""
