"""usage: conda_install.py PREFIX SPEC...

Installs conda-forge packages on a machine that has no conda.
"""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, *specs: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    asyncio.run(install(*sys.argv[1:]))
    os._exit(0)  # An orderly shutdown races with rattler's threads, and sometimes crashes.
