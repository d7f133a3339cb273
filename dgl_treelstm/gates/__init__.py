"""The gate arithmetic that all the cells share, once for each back end."""
