"""Tables, HDF5 files and their schemas."""
