"""Run logs on disk: where they live, writing them and reading them."""
