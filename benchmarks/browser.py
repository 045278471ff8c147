"""Times `hazard-trace view` on a long synthetic trace: python benchmarks/browser.py [EVENTS]

The trace is examples/llama-server.db with its requests repeated. The browser runs as a user starts
it, in a pseudo-terminal. A key counts as answered when the last byte of its redraw has arrived.
The processor time beside it does not depend on what else the machine is doing.
"""

import os
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pexpect  # type: ignore[import-untyped]

from hazard_trace.tracer.trace.writer import state_row_counts, upgrade

EXAMPLE = Path(__file__).parents[1] / "examples" / "llama-server.db"
TOOL = str(Path(sys.executable).with_name("hazard-trace"))
ROWS, COLUMNS = 40, 120
STARTS = 5
QUIET = 0.4
"""After this many seconds without output, a redraw is over."""

DOWN, UP, RIGHT, ENTER = "\x1b[B", "\x1b[A", "\x1b[C", "\r"
KEYS = {
    "select a finding": [DOWN, DOWN, UP, UP] * 2,
    "sort": ["s"] * 7,
    "switch tabs": ["3", "2", "1", ENTER],
    "step through occurrences": [*"nnnnpp"],
    "move and pan": [RIGHT, RIGHT, "]", "]", "[", "\x1b[F", "p"],
    "zoom": [*"----------0++++"],
    "open and close an event": [ENTER, "q"] * 3,
}


class Timing(NamedTuple):
    elapsed: float
    processor: float


def processor_time(browser: pexpect.spawn) -> float:
    threads = Path(f"/proc/{browser.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def write_long_trace(path: Path, events: int) -> None:
    """Repeats the stretch between the end of start-up and the last wait, so nothing is pending."""
    shutil.copyfile(EXAMPLE, path)
    with closing(sqlite3.connect(path)) as connection, connection:
        start, end = connection.execute(
            """SELECT (SELECT min(event) FROM stack_log WHERE function LIKE '%update_slots') - 1,
                      (SELECT max(event) FROM event_log WHERE operation = 'wait_end')"""
        ).fetchone()
        connection.execute("DELETE FROM events WHERE id > ?", (end,))
        (period,) = connection.execute("SELECT max(time_ns) FROM events").fetchone()
        shifts = {"id": ":events", "related_id": ":events", "time_ns": ":time"}
        names = [row[1] for row in connection.execute("PRAGMA table_info(events)")]
        columns = ", ".join(
            f"{name} + {shifts[name]}" if name in shifts else name for name in names
        )
        connection.executemany(
            f"INSERT INTO events SELECT {columns} FROM events WHERE id > {start} AND id <= {end}",
            (
                {"events": round * (end - start), "time": round * period}
                for round in range(1, (events - start) // (end - start) + 1)
            ),
        )
        upgrade(connection)
        state_row_counts(connection)


def start_browser(trace: Path) -> tuple[pexpect.spawn, Timing]:
    """Returns once the selected finding's details are on the screen."""
    started = time.perf_counter()
    browser = pexpect.spawn(TOOL, ["view", str(trace)], dimensions=(ROWS, COLUMNS), timeout=3600)
    browser.delaybeforesend = None
    browser.expect_exact("bytes overlap")
    timing = Timing(time.perf_counter() - started, processor_time(browser))
    last_output(browser)
    return browser, timing


def last_output(browser: pexpect.spawn) -> float | None:
    last = None
    try:
        while browser.read_nonblocking(1 << 16, QUIET):
            last = time.perf_counter()
    except pexpect.TIMEOUT:
        pass
    return last


def press(browser: pexpect.spawn, key: str) -> Timing:
    used, sent = processor_time(browser), time.perf_counter()
    browser.send(key)
    answered = last_output(browser)
    if answered is None:
        sys.exit(f"The key {key!r} got no answer.")
    return Timing(answered - sent, processor_time(browser) - used)


def stop(browser: pexpect.spawn) -> None:
    browser.send("q")
    browser.expect(pexpect.EOF)


def show(what: str, timings: list[Timing]) -> None:
    elapsed, processor = (
        f"{1000 * statistics.median(seconds):4.0f} median {1000 * max(seconds):4.0f} worst"
        for seconds in zip(*timings, strict=True)
    )
    print(f"{what:<26} ms elapsed: {elapsed}   processor: {processor}", flush=True)


def measure(trace: Path) -> None:
    starts = []
    for _ in range(STARTS):
        browser, timing = start_browser(trace)
        starts.append(timing)
        stop(browser)
    show("first screen", starts)
    browser, _ = start_browser(trace)
    for what, keys in KEYS.items():
        show(what, [press(browser, key) for key in keys])
    stop(browser)


def main() -> None:
    events = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=folder, TERM="xterm-256color")
        trace = Path(folder, "long.db")
        write_long_trace(trace, events)
        browser, timing = start_browser(trace)
        stop(browser)
        size = sum(index.stat().st_size for index in Path(folder).glob("*/*.index"))
        print(f"{events:,} events, {trace.stat().st_size / 1e6:.0f} MB")
        print(f"first analysis {timing.elapsed:.0f} s, index {size / 1e6:.0f} MB", flush=True)
        measure(trace)
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
