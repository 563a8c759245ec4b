"""Turns calls of PyTorch modules into graphs, and tells when a graph stands for a call."""
