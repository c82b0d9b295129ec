"""Installs packages of conda-forge. The arguments are the prefix and their names."""

import asyncio
import sys

import rattler


async def install(prefix: str, packages: list[str]) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(install(sys.argv[1], sys.argv[2:]))
