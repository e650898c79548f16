"""Runs Synapse, and an encrypting client for each person that a test asks for.

Takes the port for Synapse, prints its own, and ends with Synapse when stdin closes.
"""

import asyncio
import base64
import hmac
import json
import os
import socket
import sys
import tempfile
from collections import defaultdict
from functools import reduce
from operator import xor
from pathlib import Path
from typing import Any

import nio
from aiohttp import ClientError, ClientSession, web
from Crypto.Cipher import AES
from Crypto.Hash import SHA256
from Crypto.Protocol.KDF import HKDF
from nio.crypto.attachments import decrypt_attachment, encrypt_attachment
from nio.store import SqliteMemoryStore
from signedjson.key import encode_verify_key_base64, generate_signing_key
from signedjson.sign import sign_json
from unpaddedbase64 import encode_base64

Json = dict[str, Any]
USES = ["master", "self_signing", "user_signing"]
BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def synapse_config(folder: Path, port: int) -> Json:
    unlimited = {"per_second": 10000, "burst_count": 10000}
    return {
        "server_name": "matrix.test",
        "report_stats": False,
        "signing_key": "ed25519 a " + base64.b64encode(bytes(32)).decode(),
        "macaroon_secret_key": "dummy",
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(folder / "media"),
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "bcrypt_rounds": 4,
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "presence": {"enabled": False},
        "rc_message": unlimited,
        "rc_registration": unlimited,
        "rc_room_creation": unlimited,
        "rc_login": dict.fromkeys(["address", "account", "failed_attempts"], unlimited),
        "rc_joins": {"local": unlimited},
        "rc_invites": dict.fromkeys(["per_room", "per_user", "per_issuer"], unlimited),
        "listeners": [
            {
                "port": port,
                "type": "http",
                "bind_addresses": ["127.0.0.1"],
                "resources": [{"names": ["client"]}],
            }
        ],
    }


def seal(secret: bytes, name: str, plain: bytes) -> Json:
    keys = HKDF(secret, 64, bytes(32), SHA256, context=name.encode())
    iv = os.urandom(8) + bytes(8)
    ciphertext = AES.new(keys[:32], AES.MODE_CTR, nonce=b"", initial_value=iv).encrypt(
        plain
    )
    mac = hmac.digest(keys[32:], ciphertext, "sha256")
    parts = {"iv": iv, "ciphertext": ciphertext, "mac": mac}
    return {name: encode_base64(part) for name, part in parts.items()}


def recovery_key(secret: bytes) -> str:
    marked = b"\x8b\x01" + secret
    number, digits = int.from_bytes(marked + bytes([reduce(xor, marked)]), "big"), ""
    while number:
        number, digit = divmod(number, 58)
        digits = BASE58[digit] + digits
    return digits


def checked(response: nio.Response) -> Any:
    if isinstance(response, nio.ErrorResponse):
        raise web.HTTPBadRequest(text=str(response))
    return response


class People:
    """Each public method is a POST of its arguments to /NAME."""

    def __init__(self, homeserver: str) -> None:
        self.homeserver = homeserver
        self.clients: dict[str, nio.AsyncClient] = {}
        self.locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.withheld: dict[str, list[Json]] = {}

    async def handle(self, request: web.Request) -> web.Response:
        arguments = await request.json()
        async with self.locks[arguments.get("user", "")]:
            method = getattr(self, request.match_info["method"])
            return web.json_response(await method(**arguments))

    async def adopt(self, user: str, device: str, token: str) -> None:
        config = nio.AsyncClientConfig(encryption_enabled=True, store=SqliteMemoryStore)
        client = nio.AsyncClient(self.homeserver, config=config)
        client.restore_login(user, device, token)
        checked(await client.keys_upload())
        self.clients[user] = client

    async def encrypt(
        self, user: str, room: str, content: Json, withhold: bool
    ) -> Json:
        """With `withhold`, the message has a new key that nobody gets before `release`."""
        client = await self._synced(user)
        checked(await client.joined_members(room))
        # The bot may have published its keys since the last sync.
        client.olm.users_for_key_query.update(client.rooms[room].users)
        checked(await client.keys_query())
        if withhold:
            client.invalidate_outbound_session(room)
            if missing := client.get_missing_sessions(room):
                checked(await client.keys_claim(missing))
            members = list(client.rooms[room].users)
            shares = client.olm.share_group_session_parallel(room, members, True)
            self.withheld[user] = [share for _, share in shares]
            client.olm.outbound_group_sessions[room].shared = True
        elif client.olm.should_share_group_session(room):
            checked(await client.share_group_session(room, True))
        return client.encrypt(room, "m.room.message", content)[1]

    async def release(self, user: str) -> list[Json]:
        return self.withheld.pop(user)

    async def read(self, user: str, room: str) -> list[Json]:
        """The room's events, oldest first. Those that were decrypted say so."""
        client = await self._synced(user)
        page = checked(await client.room_messages(room, client.next_batch, limit=1000))
        events = reversed(page.chunk)
        return [
            {**e.source, "decrypted": getattr(e, "decrypted", False)} for e in events
        ]

    async def encrypt_file(self, data: str) -> Json:
        ciphertext, file = encrypt_attachment(base64.b64decode(data))
        return {"data": base64.b64encode(ciphertext).decode(), "file": file}

    async def decrypt_file(self, data: str, file: Json) -> str:
        key, digest = file["key"]["k"], file["hashes"]["sha256"]
        plain = decrypt_attachment(base64.b64decode(data), key, digest, file["iv"])
        return base64.b64encode(plain).decode()

    async def identity(self, user: str) -> Json:
        """What a client uploads when it sets up cross-signing and a recovery key."""
        secret = os.urandom(32)
        keys = {use: generate_signing_key("") for use in USES}
        public = {
            use: encode_verify_key_base64(key.verify_key) for use, key in keys.items()
        }
        keys["master"].version = public["master"]
        description = {"algorithm": "m.secret_storage.v1.aes-hmac-sha2"}
        data = {
            "m.secret_storage.default_key": {"key": "one"},
            "m.secret_storage.key.one": description | seal(secret, "", bytes(32)),
        }
        upload = {}
        for use, key in keys.items():
            entry = {"user_id": user, "usage": [use]}
            entry["keys"] = {f"ed25519:{public[use]}": public[use]}
            upload[f"{use}_key"] = sign_json(entry, user, keys["master"])
            name, seed = f"m.cross_signing.{use}", encode_base64(key.encode()).encode()
            data[name] = {"encrypted": {"one": seal(secret, name, seed)}}
        return {"keys": upload, "data": data, "recoveryKey": recovery_key(secret)}

    async def _synced(self, user: str) -> nio.AsyncClient:
        client = self.clients[user]
        checked(await client.sync(timeout=0))
        if client.should_query_keys:
            checked(await client.keys_query())
        return client


async def healthy(url: str, synapse: asyncio.subprocess.Process, log: Path) -> None:
    async with ClientSession() as http:
        while synapse.returncode is None:
            try:
                async with http.get(f"{url}/health"):
                    return
            except ClientError:
                await asyncio.sleep(0.1)
    sys.exit(f"Synapse did not start:\n{log.read_text()}")


async def serve(folder: Path, port: int) -> None:
    config, log, url = (
        folder / "synapse.yaml",
        folder / "log",
        f"http://127.0.0.1:{port}",
    )
    config.write_text(json.dumps(synapse_config(folder, port)))
    with log.open("w") as output:
        synapse = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "synapse.app.homeserver", "-c", config),
            cwd=folder,
            stdout=output,
            stderr=output,
        )
    try:
        await healthy(url, synapse, log)
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/{method}", People(url).handle)
        runner = web.AppRunner(app)
        await runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener).start()
        print(listener.getsockname()[1], flush=True)
        await asyncio.to_thread(sys.stdin.read)
    finally:
        if synapse.returncode is None:
            synapse.kill()
            await synapse.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(serve(Path(scratch), int(sys.argv[1])))
