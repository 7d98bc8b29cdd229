"""Data frames: their columns, the terms that those become, and the form that the kernels read."""
