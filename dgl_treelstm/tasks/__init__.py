"""A file for each task, with its estimator and its network, and what they share."""
