"""Pickles in format 1 name this module and `_forward`."""


class Budget:
    _bytes_per_share: float
