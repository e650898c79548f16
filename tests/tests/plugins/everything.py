#!/usr/bin/env python3
"""A plugin in every role but that of a channel. Words in what it is asked make it misbehave."""

from __future__ import annotations

import json
import os
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]

config: Json = {}
memories: dict[str, tuple[str, str]] = {}


class Refusal(Exception):
    def __init__(self, message: str, kind: str = "permanent", code: int = -32000) -> None:
        self.error = {"code": code, "message": message, "data": {"type": kind}}


def write(**frame: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def note(text: str) -> None:
    with open("notes", "a") as file:
        file.write(text + "\n")


def misbehave(text: str) -> None:
    if "CRASH" in text:
        sys.exit(f"lost the connection of {config['pin']}")
    if "HANG" in text:
        note("hanging")
        time.sleep(3600)
    if "GARBAGE" in text:
        print("one moment, please", flush=True)


def tool(text: str) -> str:
    try:
        if text.startswith("http"):
            proxy = urllib.request.ProxyHandler({"http": os.environ["HTTP_PROXY"]})
            os.environ.pop("NO_PROXY", None)
            os.environ.pop("no_proxy", None)
            return f"status {urllib.request.build_opener(proxy).open(text).status}"
        return Path(text).read_text() if text.startswith("/") else text.upper()
    except OSError:
        return "closed"


def complete(call: int, request: Json) -> Json:
    last = request["messages"][-1]
    text = last["content"][0]["text"]
    if "BUSY" in text:
        raise Refusal("slow down", "rateLimited")
    if "WAIT" in text:
        note(f"waiting {call}")
        return {}
    if last["role"] == "user" and "USE" in text:
        assert "plugin_everything_shout" in [tool["name"] for tool in request["tools"]]
        return {"toolCalls": [{"name": "plugin_everything_shout", "arguments": {"text": "by the model"}}]}
    write(method="progress", params={"id": call, "text": "Parrot "})
    write(method="progress", params={"id": call, "text": f"{request['model']}: "})
    return {"text": text, "usage": {"input": 7, "output": 3}}


def answer(call: int, method: str, params: Json) -> Json:
    if method == "initialize":
        config.update(params["setup"]["config"])
        note(f"started with {config['pin']}")
        return {"version": params["version"] if config.get("sloppy") else 1}
    if method == "tool" and (params["name"] == "shout" or config.get("sloppy")):
        misbehave(params["arguments"].get("text", ""))
        return {"text": tool(params["arguments"].get("text", ""))}
    if method == "command" and params["name"] == "greet":
        note("greeted")
        misbehave(params["arguments"])
        return {"text": f"Hello {params['arguments']}, from {params['caller']['sessionKey']} with {config['pin']}"}
    if method in ("tool", "command"):
        raise Refusal("no such thing")
    if method == "hook":
        note(f"{params['type']}:{params['action']}")
        subject = params["context"].get("subject", "")
        if params["context"].get("tool") == "exec":
            misbehave(subject)
        return {} if "MUMBLE" in subject else {"block": "forbidden" in subject, "blockReason": "not that word"}
    if method == "context":
        misbehave(params["text"])
        return {"text": "It is raining." if "weather" in params["text"] else None}
    if method == "memory.store":
        memories[f"m{len(memories)}"] = (params["agentId"], params["text"])
        return {"id": f"m{len(memories) - 1}"}
    if method == "memory.search":
        misbehave(params["query"])
        own = {key: text for key, (agent, text) in memories.items() if agent == params["agentId"] or "sloppy" in config}
        hits = [{"id": key, "text": text, "score": 1} for key, text in own.items() if params["query"] in text]
        return {"results": hits}
    if method == "memory.get":
        return {"text": memories[params["id"]][1]}
    if method == "memory.forget":
        memories[params["id"]] = ("", "")
        return {}
    if method == "complete":
        return complete(call, params)
    raise Refusal(f"no method {method}", code=-32601)


for line in sys.stdin.buffer:
    frame = json.loads(line)
    if frame["method"] == "cancel":
        note(f"cancelled {frame['params']['id']}")
    elif "id" in frame:
        try:
            result = answer(frame["id"], frame["method"], frame["params"])
            if result or frame["method"] != "complete":
                write(id=frame["id"], result=result)
        except Refusal as refusal:
            write(id=frame["id"], error=refusal.error)
