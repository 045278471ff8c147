"""How long a key can have to wait while the browser follows a program that never pauses."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Result
from hazard_trace.sanitizer.gate.verdict import Gate
from hazard_trace.sanitizer.timeline.follow import follow
from hazard_trace.viewer.browser.app import Browser
from hazard_trace.viewer.browser.model import Model
from programs import soak_program

EVENTS = 400_000


class TimedBrowser(Browser):
    """Keys are handled between two steps. Their processor time ignores the machine's load."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.milliseconds: list[float] = []

    def _follow(self) -> None:
        start = time.thread_time()
        super()._follow()
        self.milliseconds.append((time.thread_time() - start) * 1000)


async def watch(browser: TimedBrowser) -> None:
    async with browser.run_test(size=(120, 40)) as pilot:
        await pilot.press("2")
        while browser.model.result.analysis.running:
            await asyncio.sleep(0.5)


def measure(folder: Path) -> Iterator[Result]:
    tool, trace = Path(sys.executable).with_name("hazard-trace"), folder / "trace.db"
    options = ["-o", str(trace), "--simulate", "cuda"]
    command = [str(tool), "run", *options, "--", str(soak_program()), str(EVENTS), "racy"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        while not trace.exists():
            time.sleep(0.05)
        with follow(trace) as follower:
            browser = TimedBrowser(Model(trace.name, follower, Gate(), []))
            asyncio.run(watch(browser))
    steps, result = browser.milliseconds, browser.model.result
    if not result.findings or result.analysis.coverage.events < EVENTS // 2:
        raise RuntimeError(
            f"the browser did not see the whole run: {browser.failure or result.doubts}"
        )
    note = (
        f"99th percentile {statistics.quantiles(steps, n=100)[-1]:.0f}, worst {max(steps):.0f} ms"
    )
    yield Result("One step of following a trace", steps, at_most=100, unit="ms", note=note)
