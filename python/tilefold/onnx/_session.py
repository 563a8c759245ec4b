"""Makes ONNX Runtime's session with our provider first."""

import os
from collections.abc import Sequence
from typing import Any

from ._plugin import device_of, get_ep_name, import_runtime, register

Options = dict[str, str]
Providers = Sequence[str | tuple[str, dict[Any, Any]]]

_CPU = "CPUExecutionProvider"
_PREFIX = f"ep.{get_ep_name().lower()}."


def InferenceSession(
    path_or_bytes: str | bytes | os.PathLike[str],
    sess_options: Any = None,
    providers: Providers | None = None,
    provider_options: Sequence[dict[Any, Any]] | None = None,
    **kwargs: Any,
) -> Any:
    """Takes what `onnxruntime.InferenceSession` does, and returns one that tries Tilefold first.

    To give Tilefold's provider options, name it among `providers` as you would any other.
    """
    runtime = import_runtime()
    register(runtime)
    options = runtime.SessionOptions() if sess_options is None else sess_options
    # ONNX Runtime's own function checks the two lists, and warns of unknown providers.
    normalize = runtime.capi.onnxruntime_inference_collection.check_and_normalize_provider_args
    available = runtime.get_available_providers()
    listed = normalize(providers, provider_options, [*available, get_ep_name()])
    others: dict[str, Options] = dict(zip(*listed, strict=True))
    threads = max(options.intra_op_num_threads, 0) if options.use_per_session_threads else 0
    ours = {"threads": str(threads), **others.pop(get_ep_name(), {})}

    # Unless the CPU provider is named, ONNX Runtime warns that it was given nodes.
    if _entry(options, "session.disable_cpu_ep_fallback") != "1":
        others.setdefault(_CPU, {})

    if get_ep_name() in available and not options.has_providers():
        chosen = [(get_ep_name(), ours), *others.items()]
        return runtime.InferenceSession(path_or_bytes, options, chosen, **kwargs)
    _add_to_options(runtime, options, ours, {n: o for n, o in others.items() if n in available})
    return runtime.InferenceSession(path_or_bytes, options, **kwargs)


def _add_to_options(runtime: Any, options: Any, ours: Options, others: dict[str, Options]) -> None:
    """Releases before 1.25 take a plugin only in the options, which cannot be copied."""
    if _entry(options, f"{_PREFIX}threads") is not None:  # They have made a session before.
        for key, value in ours.items():
            if _entry(options, _PREFIX + key) != value:
                options.add_session_config_entry(_PREFIX + key, value)
        return
    if options.has_providers():  # The program has chosen the others, and perhaps the CPU's too.
        others = {}
    for name, its_options in {get_ep_name(): ours, **others}.items():
        if (device := device_of(runtime, name)) is None:
            options.add_provider(name, its_options)
        else:
            options.add_provider_for_devices([device], its_options)


def _entry(options: Any, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None
