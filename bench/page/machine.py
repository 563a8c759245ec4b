"""What a measurement was made on."""

import re
from pathlib import Path

from .command import Command


def describe(command: Command) -> dict[str, str]:
    info = command.info()
    # A virtual machine's CPU often has no other name than its numbers.
    cpuinfo = Path("/proc/cpuinfo").read_text()
    family, model = re.findall(r"^(?:cpu family|model)\s*: (\d+)", cpuinfo, re.MULTILINE)[:2]
    name = re.sub(r"\((R|TM)\)| Processor", "", info["cpu"])
    settings = next(command.build.glob("CMakeFiles/*/CMakeCXXCompiler.cmake")).read_text()
    compiler = re.findall(r'set\(CMAKE_CXX_COMPILER_(?:ID|VERSION) "(.*)"\)', settings)
    return {
        "CPU": f"{name} (family {family}, model {model})",
        "Cores": info["threads"] + (", virtual" if " hypervisor" in cpuinfo else ""),
        "Caches": info["caches"],
        "Best back end": info["isa"],
        "Tilefold": info["tilefold"],
        "Compiler": " ".join(compiler).replace("GNU", "GCC"),
        "Peer": command.bench("--vs=onednn", "ic1oc1iw1kw1", passes=1)[0]["peer"],
        "Runs": str(command.runs),
    }
