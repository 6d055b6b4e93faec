"""ShrinkHT: empirical-Bayes effects of the reagents in an arrayed screen (van de Wiel et al. 2013)."""
