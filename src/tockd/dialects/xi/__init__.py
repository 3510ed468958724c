"""The Xi-Batch commands. Scripts call them in loops, so nothing here imports anything slow until it must."""
