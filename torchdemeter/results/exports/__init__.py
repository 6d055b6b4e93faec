"""Results in the formats of other programs. Each module has `FILES`, and `write(results, folder)`."""
