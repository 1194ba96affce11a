"""What a step of type `action` can do. Each is one model: its fields are the `params`, and `run` does the work."""

from __future__ import annotations

from typing import TYPE_CHECKING

from brewery.declarations.registry import Registry

if TYPE_CHECKING:
    from brewery.workflow.actions.base import Action

ACTIONS: Registry[type[Action]] = Registry(
    "brewery.actions",
    {
        "log": "brewery.workflow.actions.flow:LogAction",
        "delay": "brewery.workflow.actions.flow:Delay",
        "set_param": "brewery.workflow.actions.flow:SetParam",
        "assign_param": "brewery.workflow.actions.flow:AssignParam",
        "condition": "brewery.workflow.actions.flow:Condition",
        "python": "brewery.workflow.actions.python:Python",
        "bash": "brewery.workflow.actions.bash:Bash",
        "powershell": "brewery.workflow.actions.powershell:PowerShell",
        "ssh": "brewery.workflow.actions.ssh:Ssh",
        "webhook": "brewery.workflow.actions.webhook:Webhook",
        "email": "brewery.workflow.actions.mail:Email",
        "sql": "brewery.workflow.actions.sql:Sql",
        "sql_check": "brewery.workflow.actions.sql:SqlCheck",
        "project": "brewery.workflow.subproject:SubProject",
    },
)

SETTERS = ("set_param", "assign_param", "condition")
"""The actions whose results, `name` and `value`, set a parameter for the steps that depend on them."""
