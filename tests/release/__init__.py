"""What the releases promised: their stored data opens, and their public surface holds."""
