"""Gene-level effects between two conditions of one pooled screen (ScreenBEAM)."""
