"""Takes Brewery's frames out of the tracebacks of a user's mistakes. Those of a bug in Brewery stay whole."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import wraps
from types import TracebackType
from typing import ParamSpec, TypeVar

from brewery.errors import BreweryError

P = ParamSpec("P")
R = TypeVar("R")


def with_users_frames(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*arguments, **keywords)
        except BaseException as error:
            if isinstance(error, BreweryError | KeyboardInterrupt) or _from_user(error.__traceback__):
                _trim(error)
            raise  # A bare `raise` does not add this frame again.

    return call


def _trim(error: BaseException) -> None:
    """Trim its causes too, but not one that the caller was already handling, whose first frame is the caller's."""
    chain, seen = [error], set()
    while chain:
        if id(each := chain.pop()) not in seen:
            seen.add(id(each))
            each.__traceback__ = _from_user(each.__traceback__)
            chain += filter(None, [each.__cause__, each.__context__])


def _from_user(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback from the first frame of the user's own code, such as a callback, if there is one."""
    while traceback and _is_library(traceback.tb_frame.f_globals):
        traceback = traceback.tb_next
    return traceback


def _is_library(module: dict[str, object]) -> bool:
    name, file = str(module.get("__name__")), str(module.get("__file__"))
    if name == "__main__":
        return False
    is_installed = file.startswith(os.path.dirname(os.__file__)) or "-packages" in file
    return is_installed or name.partition(".")[0] == "brewery"
