"""The base of the actions that run a program on this machine."""

from __future__ import annotations

import json
import os
import selectors
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import IO, Any

from brewery.cancellation import check
from brewery.errors import JobError, OutsideError
from brewery.workflow.actions.base import Action, Context, Result, Timeout, timed_out
from brewery.workflow.actions.output import Lines
from brewery.workflow.actions.watchdog import Watchdog, end_program

_TICK_S = 0.1
_GRACE_S = 2
_PIPE_BYTES = 1 << 20
_MAX_VARIABLE_BYTES = 128 * 1024


class ExternalProgram(Action):
    results = ("output",)

    working_dir: str | None = None
    timeout: Timeout = 60

    def execute(
        self,
        command: Sequence[str],
        context: Context,
        values: Mapping[str, str],
        stdin: IO[bytes] | None = None,
    ) -> Result:
        """`values` are environment variables beyond the workflow's own and its parameters."""
        folder = context.working_dir / os.path.expanduser(self.working_dir or ".")
        if not os.path.isdir(folder):
            raise JobError(f"working_dir {str(folder)!r} is not a folder")
        variables = {**context.variables, **_as_variables(context.params), "PWD": str(folder), **values}
        output, errors = Lines(context.log), Lines(context.log)
        with Watchdog() as watchdog, _start(command, folder, variables, stdin) as process:
            try:
                watchdog.guard(process.pid)
                self._follow(process, output, errors)
            except BaseException:
                end_program(process.pid, _GRACE_S)
                raise
            finally:
                output.close()
                errors.close()
        if (code := process.returncode) < 0:
            raise OutsideError(f"the program was ended by signal {-code} ({signal.strsignal(-code)})")
        if code:
            raise OutsideError(f"the program exited with code {code}")
        return output.result()

    def _follow(self, process: subprocess.Popen[bytes], output: Lines, errors: Lines) -> None:
        """Read until the program ends, not until its pipes close: a background process may hold them for ever."""
        assert process.stdout and process.stderr
        deadline = monotonic() + self.timeout
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ, output)
            selector.register(process.stderr, selectors.EVENT_READ, errors)
            while True:
                has_ended = process.poll() is not None
                if not selector.get_map():
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_TICK_S)
                for key, _ in selector.select(0 if has_ended or not selector.get_map() else _TICK_S):
                    if data := os.read(key.fd, _PIPE_BYTES):
                        key.data.feed(data)
                    else:
                        selector.unregister(key.fd)
                if has_ended:
                    return
                if process.poll() is None:
                    check()
                    if monotonic() > deadline:
                        raise timed_out(self.timeout)


def _start(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], stdin: IO[bytes] | None
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise OutsideError(f"cannot start {command[0]}: {getattr(error, 'strerror', None) or error}") from None


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str | float):
        return "" if value is None else str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


def _as_variables(params: Mapping[str, Any]) -> dict[str, str]:
    """The parameters that fit in an environment variable. An oversized one would keep the program from starting."""
    texts = {name: _as_text(value) for name, value in params.items() if "=" not in name}
    return {
        name: text
        for name, text in texts.items()
        if "\0" not in text and len(f"{name}={text}".encode(errors="replace")) < _MAX_VARIABLE_BYTES
    }
