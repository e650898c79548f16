"""A submission server that wants STARTTLS and a password. It logs each mail as Python's own parser reads it."""

import asyncio
import email
import email.policy
import json
import os
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult

folder, password = sys.argv[1:]


class Log:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if os.path.exists(f"{folder}/busy"):
            return "451 4.3.0 Try again later"
        if address.startswith("nobody@"):
            return "550 5.1.1 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        html, file = mail.get_body(("html",)), next(mail.iter_attachments(), None)
        record = {
            "to": envelope.rcpt_tos,
            "headers": {name: str(value) for name, value in mail.items()},
            "text": mail.get_body(("plain",)).get_content().replace("\r\n", "\n"),
            "html": html and html.get_content(),
            "file": file and [file.get_filename(), file.get_content_type(), list(file.get_payload(decode=True))],
            "defects": [repr(it) for part in mail.walk() for owner in (part, *part.values()) for it in owner.defects],
        }
        with open(f"{folder}/sent", "a") as log:  # noqa: ASYNC230
            print(json.dumps(record), file=log)
        return "250 OK"


async def main():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(f"{folder}/cert.pem", f"{folder}/key.pem")

    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == password.encode(), handled=False)

    def serve():
        return SMTP(Log(), hostname="mx.test", tls_context=tls, require_starttls=True, auth_required=True, authenticator=check)

    loop = asyncio.get_running_loop()
    server = await loop.create_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await loop.run_in_executor(None, sys.stdin.read)


asyncio.run(main())
