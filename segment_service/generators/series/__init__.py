"""The `[series.NAME]` generators: order and invoice numbers, counted in the home store."""
