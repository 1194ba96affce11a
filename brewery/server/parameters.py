"""The parameters of a workflow or a job: what a form asks for, and which values a request may give."""

from __future__ import annotations

from collections.abc import Mapping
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
        self._is_workflow = manifests.is_workflow
        self._mentioned = manifests.mentioned_parameters()
        self._options = options
        self._declared = declared_parameters(manifests.settings)
        self.defaults = _defaults(manifests, options)
        self._unused: set[str] = set()
        """What a job inherits from its project, but has no use for."""
        if not manifests.is_workflow:  # A workflow may set these for its job, so they need not be declared.
            for name in manifests.pasted_parameters():
                if self._declared.keys().isdisjoint([name, name.split(".")[0]]):
                    self._declared[name] = Parameter(required=name.split(".")[0] not in self.defaults)
            used = {name.split(".")[0] for name in self._mentioned} | self._mentioned
            self._unused = {name for name, each in self._declared.items() if not (each.required or name in used)}
        for job in manifests.jobs:
            self._add_required_of(job, manifests)
        self.required = [
            name for name, each in self._declared.items() if each.required and self.defaults.get(name) is None
        ]

    def _add_required_of(self, job: Manifests, workflow: Manifests) -> None:
        """Ask for what a job's own folder requires, unless a step sets it. Insist only if the job is sure to run."""
        set_by_steps = {"item", *workflow.values_of("as"), *workflow.set_parameters()}
        defaults = _defaults(job, replace(self._options, in_workflow=True))
        is_chosen_later = any("{" in path for path in workflow.values_of("job"))
        is_sure_to_run = not (is_chosen_later or workflow.may_have("when") or workflow.may_have("enabled"))
        for name, each in declared_parameters(job.settings).items():
            if each.required and defaults.get(name) is None and name not in set_by_steps:
                self._declared.setdefault(name, each.model_copy(update={"required": is_sure_to_run}))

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
            if name not in self._unused
        ]

    def names(self) -> set[str]:
        """Those that are declared, have a value, or are mentioned in the manifests."""
        return {*self._declared, *self.defaults, *self._mentioned}

    def options_with(self, given: Mapping[str, object]) -> LoadOptions:
        """Add the values of a request, or refuse them. For a workflow, `check_params` later checks the names."""
        known = self.names().union(name.split(".")[0] for name in self._mentioned)
        for name, value in given.items():
            if not self._is_workflow and name not in known:
                raise JobError(f"the job has no parameter {shorten(name)}", hint=suggestion(name, known))
            if (declared := self._declared.get(name)) and declared.required and _is_blank(value):
                raise JobError(f"parameter {name!r} is required, and cannot be blank")
            if declared and value is not None:
                convert(given_node(value), declared.type, name)
        for name in self.required:
            if name not in given and name.split(".")[0] not in given:
                raise JobError(f"parameter {name!r} is required")
        # The server's own values are for all that it serves, and a job would refuse those that it has no use for.
        own = {name: each for name, each in self._options.params.items() if self._is_workflow or self._uses(name)}
        return replace(self._options, params={**own, **given})

    def _uses(self, name: str) -> bool:
        return name in self._declared or name.split(".")[0] in self._mentioned


def _defaults(manifests: Manifests, options: LoadOptions) -> dict[str, object]:
    return {name: each for name, each in manifests.scope(options).params.items() if each is not REPORTED}


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
