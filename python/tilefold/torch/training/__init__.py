"""Runs PyTorch's layers on Tilefold, forward and backward, with weights that may change."""
