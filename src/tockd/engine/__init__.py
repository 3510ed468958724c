"""The turn, its duties and the pool of workers."""
