"""The fused engine: a schedule and one backward pass, then a folder for each back end."""
