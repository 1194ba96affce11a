"""Sends a user's function to the brewers, which may have started before it was written.

Code from installed packages is pickled by name, and brewers import it. The user's own modules are pickled by value, as
they are in the caller's memory, so a stale copy in a brewer or a missing file on another host does no harm. If such a
module holds something that cannot be pickled, all modules go by name instead. The caller's import path and working
directory are sent too.

For example, a script's function `clean` calls `rules.fix`, from a file beside the script, and `numpy.round`. The pickle
holds the code of `clean` and `rules`, but only the name `numpy`. The brewer forgets the user modules of earlier jobs,
adopts the caller's paths, and loads the pickle.
"""

from __future__ import annotations

import importlib
import linecache
import marshal
import os
import pickle
import pkgutil
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache, lru_cache
from importlib.machinery import PathFinder
from io import BytesIO
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from brewery.errors import JobError
from brewery.record import record

_CACHED = type(cache(len))
_LOCK = threading.RLock()
"""The search path, the loaded modules and cloudpickle's register all belong to the whole process."""


@record
class Pickled:
    data: bytes
    search_path: list[str]
    folder: str
    """The caller's working directory."""

    @classmethod
    def of(cls, content: object, label: str) -> Pickled:
        try:
            pickled = _pickle(content)
        except Exception as error:
            hint = "Open files, locks and connections cannot travel. Make them inside the function."
            raise JobError(f"{label} cannot be sent to the brewers: {error}", hint=hint) from None
        return cls(pickled, list(map(os.path.abspath, sys.path)), os.getcwd())

    def open(self, label: str) -> Any:
        if _is_own_process():
            for module in _users_modules():
                del sys.modules[module.__name__]
            importlib.invalidate_caches()
        self.adopt_paths()
        try:
            return pickle.loads(self.data)
        except Exception as error:
            hint = "What it imports must be installed on every host."
            raise JobError(f"a brewer cannot load {label}: {type(error).__name__}: {error}", hint=hint) from None

    def adopt_paths(self) -> None:
        """Adopt the caller's import path and working directory, as far as they exist on this host."""
        if _is_own_process():
            sys.path[:] = dict.fromkeys([*self.search_path, *_installed_path()])
            with suppress(OSError):
                os.chdir(self.folder)


@contextmanager
def imported(target: str, folder: Path) -> Iterator[Any]:
    """Import `module:name`, looking in `folder` first.

    Modules from that folder are unloaded afterwards, because the next job may have others of the same names.
    """
    package = target.partition(":")[0].partition(".")[0]
    with _LOCK:
        importlib.invalidate_caches()
        beside, loaded = PathFinder.find_spec(package, [str(folder)]), sys.modules.get(package)
        if beside and beside.origin and loaded and getattr(loaded, "__file__", None) != beside.origin:
            raise JobError(f"another module named {package!r} is in use", hint=f"Rename {beside.origin}.")
        before = set(sys.modules)
        sys.path.insert(0, str(folder))
        try:
            yield _resolve(target)
        finally:
            sys.path.remove(str(folder))
            for module in _users_modules():
                if module.__name__ not in before and Path(_location(module)).is_relative_to(folder):
                    del sys.modules[module.__name__]


def users_traceback(error: BaseException) -> str:
    """The traceback from where the user's code took over."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(("brewery.", "importlib", "pkgutil")):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip().replace("\n", "\n  ")


def _resolve(target: str) -> Any:
    module, _, name = target.partition(":")
    try:
        with redirect_stdout(sys.stderr):  # Standard output may carry the job's data.
            importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            hint = "Put it beside the job's manifests, or install it."
            raise JobError(f"there is no module {module!r}", hint=hint) from None
        raise JobError(f"importing {module!r} failed", hint=users_traceback(error)) from None
    try:
        return pkgutil.resolve_name(target)
    except AttributeError:
        raise JobError(f"module {module!r} has no {name!r}") from None


def _pickle(content: object) -> bytes:
    import cloudpickle

    with _LOCK:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [module for module in _users_modules() if module.__name__ not in registered]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            with suppress(Exception):
                return _dump(content)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
        # A module holds something that cannot be pickled, such as a connection. Send modules by name, so that each
        # brewer imports them and makes its own.
        return _dump(content)


def _dump(content: object) -> bytes:
    import cloudpickle

    by_value = cloudpickle.list_registry_pickle_by_value()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            # Left to cloudpickle, code would lose its file's name, and a traceback could show no source.
            if isinstance(value, CodeType):
                return _load_code, (marshal.dumps(value), _unsaved_source(value.co_filename))
            # A cached function is pickled by name, which a brewer cannot import from a script or a notebook.
            if isinstance(value, _CACHED) and value.__module__ in ("__main__", *by_value):
                return _load_cached, (value.__wrapped__, value.cache_parameters())
            return super().reducer_override(value)

    Pickler(buffer := BytesIO()).dump(content)
    return buffer.getvalue()


def _load_cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _unsaved_source(file: str) -> list[str] | None:
    """Return the source lines of code that is in no file, such as a notebook's cell."""
    return None if os.path.exists(file) else linecache.getlines(file)


def _load_code(marshalled: bytes, lines: list[str] | None) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    if lines:
        linecache.cache[code.co_filename] = 0, None, lines, code.co_filename
    return code


def _users_modules() -> list[ModuleType]:
    """The loaded modules of packages that are neither Python's, nor Brewery, nor installed."""
    loaded = sys.modules.copy()
    others = {"__main__", "__mp_main__", "brewery", *sys.stdlib_module_names}
    packages = [name for name in loaded.keys() - others if "." not in name and _is_users(loaded[name])]
    prefixes = tuple(f"{name}." for name in packages)
    names = packages and [*packages, *(name for name in loaded if name.startswith(prefixes))]
    return [loaded[name] for name in names if type(loaded[name]) is ModuleType and loaded[name].__name__ == name]


def _is_users(package: object) -> bool:
    location = _location(package) if type(package) is ModuleType else ""
    return bool(location) and not _holds_installed(os.path.dirname(location))


def _location(module: ModuleType) -> str:
    """A package's folder, or a module's file."""
    attributes = vars(module)
    with suppress(KeyError):  # A namespace package whose parent is gone.
        return str(next(iter(attributes.get("__path__") or ()), attributes.get("__file__") or ""))
    return ""


@cache
def _holds_installed(folder: str) -> bool:
    if folder == os.path.dirname(os.__file__) or folder.endswith(("site-packages", "dist-packages", "lib-dynload")):
        return True
    return any(Path(folder).glob("*.dist-info"))


@cache
def _installed_path() -> list[str]:
    """The search path that this process started with."""
    return list(sys.path)


def _is_own_process() -> bool:
    """Whether this is Brewery's own process. A Dask worker's modules and working directory must be left alone."""
    return getattr(sys.modules["__main__"].__spec__, "name", "").startswith("brewery.")
