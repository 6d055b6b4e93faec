"""Tables of counts or intensities, and the fold changes between their samples."""
