"""From scores to answers: their quality beside baselines, co-dependencies and biomarkers."""
