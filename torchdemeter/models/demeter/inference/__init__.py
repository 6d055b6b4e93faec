"""The engine that trains a model, under any preset."""
