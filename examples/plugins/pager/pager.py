#!/usr/bin/env python3
"""A chat in a folder: FOLDER/NAME/in/*.txt are NAME's messages, and the replies go to FOLDER/NAME/out."""

from __future__ import annotations

import json
import queue
import sys
import threading
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

writing = threading.Lock()
answers: queue.Queue[Json] = queue.Queue()


def write(**frame: object) -> None:
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def listen(call: int, folder: Path) -> None:
    try:
        while True:
            for file in sorted(folder.glob("*/in/*.txt")):
                deliver(file)
            write(method="alive")
            time.sleep(0.25)
    except OSError as error:
        write(id=call, error={"code": -32000, "message": str(error), "data": {"type": "passing"}})


def deliver(file: Path) -> None:
    name, text = file.parent.parent.name, file.read_text("utf-8-sig", "replace")
    if not text:
        return  # still being written
    # The id is the same on a second try, so the supervisor counts the message once.
    event = {"type": "message", "id": f"{file.name}@{file.stat().st_mtime_ns}", "text": text.strip()}
    event_from = {"chat": {"kind": "direct", "id": name}, "sender": {"id": name}}
    write(id=1, method="deliver", params={"event": {**event, **event_from}})
    if "result" in answers.get():  # only now is it on the supervisor's disk
        file.unlink()


def perform(action: Json, folder: Path) -> Json:
    if action["type"] == "openDirect":
        return {"type": "chat", "chat": {"kind": "direct", "id": action["user"]}}
    out = folder / Path(action["chat"]["id"]).name / "out"
    out.mkdir(parents=True, exist_ok=True)
    (out / ".draft").write_text(action["text"]["plain"] + "\n", "utf-8")
    (out / ".draft").rename(out / f"{action['key']}.txt")  # a second try has the same key
    return {"type": "sent", "message": action["key"]}


def main() -> None:
    folder = Path()
    for line in sys.stdin.buffer:
        frame: Json = json.loads(line)
        method, call, params = frame.get("method"), frame.get("id"), frame.get("params", {})
        try:
            if method is None:
                answers.put(frame)
            elif call is None:
                pass  # a notification
            elif method == "initialize":
                folder = Path(params["setup"]["config"].get("folder", ""))
                write(id=call, result={"version": 1, "capabilities": {"idempotentSends": True}})
            elif method == "listen":
                threading.Thread(target=listen, args=(call, folder), daemon=True).start()
            elif method == "perform":
                write(id=call, result=perform(params, folder))
            elif method == "tool" and params["name"] == "count_words":
                write(id=call, result={"text": f"{len(params['arguments']['text'].split())} words"})
            elif method == "tool":
                write(id=call, result={"text": "no such tool", "isError": True})
            else:
                write(id=call, error={"code": -32601, "message": f"no method {method}"})
        except OSError as error:
            write(id=call, error={"code": -32000, "message": str(error), "data": {"type": "passing"}})


if __name__ == "__main__":
    main()
