"""`plates`: ShrinkHT and the gene model, from an arrayed screen to its hits."""
