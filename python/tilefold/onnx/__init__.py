"""Tilefold as a plugin for ONNX Runtime, which is imported only when a session is made."""

from ._plugin import get_ep_name, get_ep_names, get_library_path
from ._session import InferenceSession

__all__ = ["InferenceSession", "get_ep_name", "get_ep_names", "get_library_path"]
