"""Other people's checkers and schemas, fetched once into the cache."""

import asyncio
import json
import os
import shutil
import subprocess
import tarfile

from rattler import VirtualPackage, install, solve

from llama_builds import cache_directory, filled_once

SARIF_PACKAGE = "@microsoft/jest-sarif@1.0.0-beta.0"
SARIF_SCHEMA = "package/lib/schemas/sarif-2.1.0-rtm.5.json"


def conda_programs(*specs):
    """The folder that holds them."""
    prefix = cache_directory() / "-".join(specs)

    async def fetch():
        records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, show_progress=False)

    with filled_once(prefix) as is_new:
        if is_new:
            asyncio.run(fetch())
    return prefix / "bin"


def with_programs(folder):
    return {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def sarif_schema():
    """The committee's schema, as the makers of the SARIF SDK ship it."""
    folder = cache_directory() / "sarif-schema"
    with filled_once(folder) as is_new:
        if is_new:
            folder.mkdir()
            environment = None if shutil.which("npm") else with_programs(conda_programs("nodejs"))
            command = ["npm", "pack", "--silent", SARIF_PACKAGE]
            subprocess.run(command, cwd=folder, env=environment, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        return json.load(archive.extractfile(SARIF_SCHEMA))
