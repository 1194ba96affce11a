"""The `ssh` action. The host's key must be known beforehand."""

from __future__ import annotations

import asyncio
import os
import shlex
from contextlib import suppress
from typing import Any

from pydantic import Field

from brewery.cancellation import check
from brewery.declarations.model import Code
from brewery.errors import OutsideError
from brewery.workflow.actions.base import Action, Context, Port, Result, Timeout, timed_out
from brewery.workflow.actions.bash import bind_values
from brewery.workflow.actions.output import Lines

_TICK_S = 0.1
# A server lets a command run on when its connection is gone, and OpenSSH may refuse to signal one that runs as root.
# This prefix kills the command's process group when a line arrives on standard input, or when that ends too soon.
_WATCHDOG = (
    "exec 3<&0 </dev/null; "
    "( { { read -r _ <&3 || kill -0 $$; } && kill -s KILL -- -$$; } >/dev/null 2>&1 & ); "
    "exec 3<&-; "
)


class Ssh(Action):
    results = ("output",)

    host: str
    username: str
    command: Code
    port: Port = 22
    password: str | None = None
    key_path: str | None = None
    known_hosts: str = "~/.ssh/known_hosts"
    timeout: Timeout = 30
    posix_shell: bool | None = Field(
        None,
        description="Whether the user's shell is POSIX, so that the command can end with its connection. "
        "By default: for root, and for OpenSSH except on Windows.",
    )

    def run(self, context: Context) -> Result:
        try:
            import asyncssh
        except ImportError:
            raise OutsideError("the ssh action needs asyncssh", hint="pip install 'brewery-etl[ssh]'") from None
        output, errors = Lines(context.log), Lines(context.log)
        try:
            status = asyncio.run(self._within_limits(context, output, errors))
        except asyncssh.HostKeyNotVerifiable:
            hint = (
                f"If the host is new, get its key with `ssh-keyscan -p {self.port} {self.host}`, verify it, and add it."
            )
            message = f"the key of {self.host} is not in {self.known_hosts}, or differs from the one there"
            raise OutsideError(message, hint=hint) from None
        except (asyncssh.Error, OSError, ValueError) as error:
            raise OutsideError(f"ssh to {self.username}@{self.host}:{self.port} failed: {error}") from None
        finally:
            output.close()
            errors.close()
        if status is None or status < 0:
            raise OutsideError(f"the command on {self.host} was cut off before it ended")
        if status:
            raise OutsideError(f"the command on {self.host} exited with code {status}")
        return output.result()

    async def _within_limits(self, context: Context, output: Lines, errors: Lines) -> int | None:
        session = asyncio.create_task(self._session(context, output, errors))
        deadline = asyncio.get_running_loop().time() + self.timeout
        while (await asyncio.wait([session], timeout=_TICK_S))[1]:
            check()  # If this raises, `asyncio.run` cancels the session, and waits for it.
            if asyncio.get_running_loop().time() > deadline:
                raise timed_out(self.timeout)
        return session.result()

    async def _session(self, context: Context, output: Lines, errors: Lines) -> int | None:
        import asyncssh

        async def copy(stream: asyncssh.SSHReader[bytes], lines: Lines) -> None:
            while data := await stream.read(1 << 16):
                lines.feed(data)

        command, values = bind_values(self.command)
        command = "".join(f"{name}={shlex.quote(text)}; " for name, text in values.items()) + command
        async with asyncssh.connect(self.host, self.port, **self._options(context)) as connection:
            is_watched = self._has_posix_shell(connection.get_extra_info("server_version"))
            process = await connection.create_process(_WATCHDOG * is_watched + command, encoding=None)
            if not is_watched:
                process.stdin.write_eof()
            try:
                await asyncio.gather(copy(process.stdout, output), copy(process.stderr, errors))
                await process.wait_closed()
            except asyncio.CancelledError:
                with suppress(OSError, TimeoutError):
                    if is_watched:
                        process.stdin.write(b"\n")
                    process.kill()  # OpenSSH passes it on to the command's whole process group.
                    await asyncio.wait_for(process.wait_closed(), 1)
                raise
            return process.returncode

    def _has_posix_shell(self, server: str) -> bool:
        if self.posix_shell is not None:
            return self.posix_shell
        return self.username == "root" or ("OpenSSH" in server and "Windows" not in server)

    def _options(self, context: Context) -> dict[str, Any]:
        known_hosts = context.folders.resolve(self.known_hosts)
        options: dict[str, Any] = {
            "username": self.username,
            "password": self.password,
            "known_hosts": str(known_hosts) if os.path.exists(known_hosts) else ([], [], []),
            "config": None,  # Ignore ~/.ssh/config, so that a workflow reaches the same host for every user.
        }
        if self.key_path:
            key = str(context.find(self.key_path))
            options["client_keys"] = [key]
            if _is_locked(key):  # The password is then its passphrase, which the server must never see.
                options |= {"passphrase": self.password, "password": None}
        elif self.password:
            options["client_keys"] = None
        return options | ({"agent_path": None} if self.key_path or self.password else {})


def _is_locked(key: str) -> bool:
    import asyncssh

    try:
        asyncssh.read_private_key(key)
    except asyncssh.KeyImportError:
        return True
    return False
