"""Whether an experiment worked, as data: one module for each kind of result."""
