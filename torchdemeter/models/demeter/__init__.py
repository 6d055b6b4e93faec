"""DEMETER2: the module, its Pyro model and guide, and their training."""
