"""The `sql` action, and the queries behind `when` and `foreach`."""
