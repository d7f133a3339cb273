"""The back end for float32 on the CPU."""
