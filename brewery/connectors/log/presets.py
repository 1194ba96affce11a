"""Patterns for common logs."""

from __future__ import annotations

from typing import Literal

Preset = Literal["apache", "apache_common", "nginx", "syslog", "syslog_rfc5424"]

_QUOTED = r'(?:[^"\\]|\\.)*'
_USER = r"(?P<user>[^\[]+)"
_COMMON = (
    rf"(?P<host>[^ ]+) (?P<ident>[^ ]+) {_USER} \[(?P<time>[^\]]+)\] "
    rf'"(?P<request>{_QUOTED})" (?P<status>[0-9]{{3}}|-) (?P<size>[0-9]+|-)'
)
_COMBINED = rf'{_COMMON} "(?P<referer>{_QUOTED})" "(?P<user_agent>{_QUOTED})"'

PATTERNS: dict[Preset, str] = {
    "apache": f"{_COMBINED} *",
    "apache_common": f"{_COMMON} *",
    # The configuration that nginx ships adds one field to its own `combined` format.
    "nginx": rf'{_COMBINED} *(?:"(?P<forwarded_for>{_QUOTED})" *)?',
    "syslog": (
        r"(?:<(?P<priority>[0-9]{1,3})>)?"
        r"(?P<time>[A-Z][a-z]{2} [ 0-9]?[0-9] [0-9]{2}:[0-9]{2}:[0-9]{2}|[0-9]{4}-[0-9]{2}-[0-9]{2}T[^ ]+) "
        r"(?P<host>[^ ]+) (?:(?P<program>[^ :\[]+)(?:\[(?P<pid>[0-9]+)\])?:(?: |$))?(?P<message>.*)"
    ),
    "syslog_rfc5424": (
        r"<(?P<priority>[0-9]{1,3})>1 (?P<time>[^ ]+) (?P<host>[^ ]+) (?P<program>[^ ]+) (?P<pid>[^ ]+) "
        rf'(?P<message_id>[^ ]+) (?P<data>-|(?:\[(?:[^\]"]|"{_QUOTED}")*\])+)(?: \x{{FEFF}}?(?P<message>.*))?'
    ),
}


def forms_of(preset: Preset) -> list[str]:
    """A form of the pattern that never backtracks, and so gets the one-pass matcher, and then the pattern itself."""
    pattern = PATTERNS[preset]
    return list(dict.fromkeys([pattern.replace(_USER, r"(?P<user>[^ \[]+)"), pattern]))
