"""Trees, flat forests, converters, cleaning and drawing."""
