"""Measures Tilefold, keeps the figures in bench/results, and writes them into the manual."""
