"""Translates PyTorch's calls into the nodes of a network, which does all the fusing."""
