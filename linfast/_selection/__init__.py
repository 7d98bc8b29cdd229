"""Choosing and understanding a model, with the work shared between folds and penalties."""
