"""Sushee's NQL, for batches, crons, their logs and mail."""
