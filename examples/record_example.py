"""`make example`: records examples/llama-server.db again, and takes the manual's screenshots."""

import asyncio
import subprocess
import tempfile
from pathlib import Path

from demo import TOOL, free_port
from hazard_trace.sanitizer.gate.verdict import load_gate
from hazard_trace.sanitizer.timeline.cache import open_index
from hazard_trace.viewer.browser.app import Browser
from hazard_trace.viewer.browser.model import Model
from hazard_trace.viewer.workflows.sweep.models import write_model
from llama_builds import DEMO_BUILD, fetch_build

TRACE = Path(__file__).with_name("llama-server.db")
PICTURES = Path(__file__).parents[1] / "docs" / "images"
SCREENS = {"findings": ((110, 34), []), "timeline": ((110, 24), ["down", "enter", "n"])}


def record() -> None:
    server = fetch_build(DEMO_BUILD) / "bin" / "llama-server"
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.gguf")
        write_model(model)
        options = ["-o", str(TRACE), "--simulate", "integrated", "--exercise"]
        serve = [
            "-m",
            str(model),
            "-ngl",
            "99",
            "-np",
            "4",
            "-ub",
            "16",
            "--port",
            str(free_port()),
        ]
        subprocess.run([str(TOOL), "run", *options, "--", str(server), *serve], check=True)
    TRACE.chmod(0o644)


async def photograph(size: tuple[int, int], keys: list[str]) -> str:
    with open_index(TRACE) as index:
        browser = Browser(Model(TRACE.name, index, load_gate((), (), None), []))
        async with browser.run_test(size=size) as pilot:
            await pilot.pause()
            await pilot.press(*keys)
            await pilot.pause()
            return browser.export_screenshot(simplify=True)


if __name__ == "__main__":
    record()
    PICTURES.mkdir(exist_ok=True)
    for name, (size, keys) in SCREENS.items():
        (PICTURES / f"{name}.svg").write_text(asyncio.run(photograph(size, keys)), "utf-8")
