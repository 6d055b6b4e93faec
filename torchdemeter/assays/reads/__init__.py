"""From FASTQ files to each reagent's reads."""
