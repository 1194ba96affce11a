"""The base of the actions that run a program on this machine."""

from __future__ import annotations

import json
import os
import selectors
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import monotonic, sleep
from typing import IO, Any

from brewery.errors import JobError, OutsideError
from brewery.workflow.actions.base import Action, Context, Result, Timeout, timed_out
from brewery.workflow.actions.output import Lines
from brewery.workflow.jobs import Cancelled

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
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**context.variables, **_as_variables(context.params), "PWD": str(folder), **values},
                stdin=stdin or subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise OutsideError(f"cannot start {command[0]}: {getattr(error, 'strerror', None) or error}") from None
        output, errors = Lines(context.log), Lines(context.log)
        with process:
            try:
                self._follow(process, output, errors, context)
            except BaseException:
                _end_group(process)
                raise
            finally:
                output.close()
                errors.close()
        if (code := process.returncode) < 0:
            raise OutsideError(f"the program was ended by signal {-code} ({signal.strsignal(-code)})")
        if code:
            raise OutsideError(f"the program exited with code {code}")
        return output.result()

    def _follow(self, process: subprocess.Popen[bytes], output: Lines, errors: Lines, context: Context) -> None:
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
                if process.poll() is None and context.cancelled.is_set():
                    raise Cancelled
                if process.poll() is None and monotonic() > deadline:
                    raise timed_out(self.timeout)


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


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        deadline = monotonic() + _GRACE_S
        while monotonic() < deadline:
            process.poll()
            os.killpg(process.pid, 0)  # Raises once the group is empty.
            sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
