"""The back end for float32 on a GPU."""
