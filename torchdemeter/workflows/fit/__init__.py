"""`fit`: DEMETER2, from screens to the folder of a run."""
