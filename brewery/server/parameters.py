"""The parameters of a workflow or a job: what a form asks for, and which values a request may give."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from brewery.errors import JobError, shorten, suggestion
from brewery.manifest.options import LoadOptions
from brewery.manifest.parameters import Parameter, convert, declared_parameters, given_node
from brewery.manifest.validation import REPORTED
from brewery.server.manifests import Manifests
from brewery.server.schemas import ParameterView
from brewery.workflow.history.recorder import masked, secret_params


class Parameters:
    """`options` hold the server's own parameters and the chosen environment, but not the values of a request."""

    def __init__(self, manifests: Manifests, options: LoadOptions) -> None:
        self._manifests = manifests
        self._options = options
        self._declared = declared_parameters(manifests.settings)
        self.defaults = {name: each for name, each in manifests.scope(options).params.items() if each is not REPORTED}
        if not manifests.is_workflow:  # A workflow may set these for its job, so they need not be declared.
            for name in manifests.pasted_parameters():
                if self._declared.keys().isdisjoint([name, name.split(".")[0]]):
                    self._declared[name] = Parameter(required=name.split(".")[0] not in self.defaults)
        self.required = [
            name for name, each in self._declared.items() if each.required and self.defaults.get(name) is None
        ]

    def views(self, secrets: frozenset[str]) -> list[ParameterView]:
        secrets = secrets.union(secret_params(self.defaults))
        return [
            ParameterView(
                name=name,
                type=each.type,
                description=each.description,
                required=name in self.required,
                secret=bool(secret_params({name: "?"})),
                default=masked(self.defaults.get(name), secrets),
            )
            for name, each in self._declared.items()
        ]

    def names(self) -> set[str]:
        """Those that are declared, have a value, or are mentioned, here or in a job of the workflow."""
        own = {*self._declared, *self.defaults, *self._manifests.mentioned_parameters()}
        return own.union(*(Parameters(job, self._options).names() for job in self._manifests.jobs))

    def options_with(self, given: Mapping[str, object], allowed: Collection[str] = ()) -> LoadOptions:
        """Add the values of a request, or refuse them. A name that nothing uses would leave a default in force."""
        known = self.names().union(allowed)
        for name, value in given.items():
            if name not in known:
                hint = suggestion(name, known) or "If only a script's own file reads it, declare it in parameters.yaml."
                raise JobError(f"there is no parameter {shorten(name)}", hint=hint)
            if (declared := self._declared.get(name)) and declared.required and _is_blank(value):
                raise JobError(f"parameter {name!r} is required, and cannot be blank")
            if declared and value is not None:
                convert(given_node(value), declared.type, name)
        for name in self.required:
            if name not in given and name.split(".")[0] not in given:
                raise JobError(f"parameter {name!r} is required")
        return replace(self._options, params={**self._options.params, **given})


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
