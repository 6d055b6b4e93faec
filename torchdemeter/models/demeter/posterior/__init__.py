"""From a trained model to effects, SDs and probabilities."""
