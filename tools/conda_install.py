"""Installs conda-forge packages on a machine that has no conda."""

import argparse
import asyncio
import os
from collections.abc import Sequence

import rattler


async def install(prefix: str, specs: list[str], no_deps: bool, platform: str) -> None:
    machine: Sequence[rattler.VirtualPackage | rattler.GenericVirtualPackage]
    machine = rattler.VirtualPackage.detect()
    target = rattler.Platform(platform) if platform else rattler.Platform.current()
    if target.is_windows:
        name, version = rattler.PackageName("__win"), rattler.Version("10")
        machine = [rattler.GenericVirtualPackage(name, version, rattler.BuildString("0"))]
    platforms = [target, rattler.Platform("noarch")]
    records = await rattler.solve(
        ["conda-forge"], specs, platforms=platforms, virtual_packages=machine
    )
    if no_deps:
        names = [spec.split()[0] for spec in specs]
        records = [record for record in records if record.name.normalized in names]
    layout = target if target.is_windows else None  # For macOS, it would run `codesign`.
    await rattler.install(records, prefix, platform=layout, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix")
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--no-deps", action="store_true")
    parser.add_argument("--platform", default="", help="such as win-64, if it is not this one")
    asyncio.run(install(**vars(parser.parse_args())))
    os._exit(0)  # An orderly shutdown races with rattler's threads, and sometimes crashes.
