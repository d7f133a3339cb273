"""Layers, cells and the plain engine."""
