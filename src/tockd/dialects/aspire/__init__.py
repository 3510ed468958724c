"""Aspire: `<branches>` in, the batch document out."""
