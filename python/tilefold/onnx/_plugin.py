"""What a plugin's package offers by convention, and its registration with ONNX Runtime."""

import os
import re
import threading
from pathlib import Path
from typing import Any

_ADVICE = "Run `pip install 'onnxruntime>=1.23'`."
_registering = threading.Lock()


def get_ep_name() -> str:
    """The name of the execution provider."""
    return "TilefoldExecutionProvider"


def get_ep_names() -> list[str]:
    """The names of all the providers in the library, which has one."""
    return [get_ep_name()]


def get_library_path() -> str:
    """The file to give to `onnxruntime.register_execution_provider_library`."""
    path = Path(__file__).with_name(
        "tilefold_onnx.dll" if os.name == "nt" else "libtilefold_onnx.so"
    )
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing, since Tilefold was built without ONNX Runtime's headers. "
            "Install Tilefold again, where its build can reach conda-forge."
        )
    return str(path)


def import_runtime() -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        raise ModuleNotFoundError(
            f"tilefold.onnx needs ONNX Runtime. {_ADVICE}", name=error.name
        ) from None
    version = onnxruntime.__version__
    if [int(number) for number in re.findall(r"\d+", version)] < [1, 23]:
        raise ImportError(f"ONNX Runtime {version} is too old to load plugins. {_ADVICE}")
    return onnxruntime


def device_of(runtime: Any, provider: str) -> Any:
    return next((device for device in runtime.get_ep_devices() if device.ep_name == provider), None)


def register(runtime: Any) -> None:
    """Registers the library, unless the program has done that."""
    with _registering:
        if device_of(runtime, get_ep_name()) is None:
            runtime.register_execution_provider_library(get_ep_name(), get_library_path())
