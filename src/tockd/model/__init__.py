"""Job definitions, states and the flow logic. Pure: no I/O, no clock."""
