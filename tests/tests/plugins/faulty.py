#!/usr/bin/env python3
"""The example, with the faults that a test orders by leaving a file in its folder."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import pager

deliver, perform = pager.deliver, pager.perform
FAULTS: dict[str, Callable[[], object]] = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "garbage": lambda: os.write(1, b"\xff\x00 Traceback {\n"),
}


def fail_at(moment: str, folder: Path) -> None:
    order = folder / moment
    if order.exists():
        fault = order.read_text()
        order.unlink()
        FAULTS[fault]()


def read_probes(folder: Path) -> None:
    """Each line of `probes` names a file. What can be read of them, and its own environment, go to `seen`."""
    if (folder / "probes").exists():
        seen = [repr(os.environ)]
        for name in (folder / "probes").read_text().splitlines():
            try:
                seen.append(f"READ {name}: {Path(name).read_bytes()!r}")
            except OSError:
                seen.append(f"CLOSED {name}")
        (folder / "seen").write_text("\n".join(seen))


def faulty_deliver(file: Path) -> None:
    folder = file.parents[2]
    read_probes(folder)
    fail_at("before-deliver", folder)
    get = pager.answers.get

    def get_and_fail() -> pager.Json:
        answer = get()
        fail_at("after-deliver", folder)
        return answer

    vars(pager.answers)["get"] = get_and_fail
    deliver(file)
    del vars(pager.answers)["get"]


def faulty_perform(action: pager.Json, folder: Path) -> pager.Json:
    fail_at("before-send", folder)
    done = perform(action, folder)
    fail_at("after-send", folder)
    return done


vars(pager).update(deliver=faulty_deliver, perform=faulty_perform)
print("starting", file=sys.stderr, flush=True)
pager.main()
