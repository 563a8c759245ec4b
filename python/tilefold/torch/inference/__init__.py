"""Fuses the layers of captured graphs, and runs them."""
