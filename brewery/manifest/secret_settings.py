"""`.hydra/secrets.yaml`: how secrets are shown, and the file of them that `sops` decrypts."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from brewery.declarations.model import Model
from brewery.errors import JobError, OutsideError, Place
from brewery.manifest.document import read_document
from brewery.manifest.options import Visibility
from brewery.manifest.problems import Problems
from brewery.manifest.project import shown_name
from brewery.manifest.validation import validate

_SOPS_TIMEOUT_S = 60


class Sops(Model):
    file: str
    age_key_file: str | None = None

    def decrypt(self, root: Path, env: str | None, variables: Mapping[str, str]) -> dict[str, str]:
        """Paths start at `root`. Nested keys are joined by dots, and nothing is written to disk."""
        import subprocess

        if "{env}" in self.file and not env:
            raise JobError(f"the secrets in {self.file} need an environment", hint="Pass --env NAME.")
        file = root / os.path.expanduser(self.file.replace("{env}", env or ""))
        key = {"SOPS_AGE_KEY_FILE": str(root / os.path.expanduser(self.age_key_file))} if self.age_key_file else {}
        command, place = ["sops", "--decrypt", "--output-type", "json", str(file)], Place(shown_name(file))
        try:
            done = subprocess.run(
                command, env={**variables, **key}, input=b"", capture_output=True, timeout=_SOPS_TIMEOUT_S, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise OutsideError(f"cannot run sops: {error}", place, "It must be installed, and on the PATH.") from None
        if done.returncode:
            reason = " ".join(done.stderr.decode(errors="replace").split())[:300]
            raise OutsideError(f"sops cannot decrypt it: {reason}", place)
        return dict(_flat(json.loads(done.stdout, parse_float=str), ""))


class SecretSettings(Model):
    visibility: Visibility = "masked"
    provider: str | None = None
    sops: Sops | None = None

    def decrypted(self, root: Path, env: str | None, variables: Mapping[str, str]) -> dict[str, str]:
        if self.provider == "sops" and not self.sops:
            raise JobError("in .hydra/secrets.yaml, the provider needs the key 'sops', with its `file`")
        return self.sops.decrypt(root, env, variables) if self.sops else {}


def read_secret_settings(file: Path, problems: Problems) -> SecretSettings:
    """Other keys are Hydra's own business, and are passed over."""
    if not os.path.exists(file) or not (root := read_document(file, shown_name(file), problems)):
        return SecretSettings()
    known = {key: node for key, node in root.entries() if key in SecretSettings.model_fields}
    return validate(SecretSettings, root._replace(value=known), "secrets", problems) or SecretSettings()


def _flat(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _flat(child, f"{name}.{key}" if name else key)
    elif value is not None:
        yield name, value if isinstance(value, str) else json.dumps(value)
