"""Decides how a run lists its bad rows beside those of earlier runs, and notes their dialects.

An incremental job adds to its rejects, which are published before its rows. If it is killed in between, the next run
finds the same bad rows, and must not list them again, even if they have been mended meanwhile. If the job
has been corrected, that run loads some of them, and a replay must not load those again.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import chain, count

from brewery.connectors.base import Reader
from brewery.coordinator.rejects.dialects import Dialects, RejectedFile
from brewery.coordinator.rejects.entries import Reject, read_rejects
from brewery.coordinator.rejects.samples import SampleWatch
from brewery.declarations.secrets import mask
from brewery.plan.job import Job
from brewery.storage.existing import Existing

DigestOf = Callable[[str], str | None]
"""Gives the digest of a file that an incremental load reads, by its label."""


class Listing:
    def __init__(self, job: Job, source: Reader, digest_of: DigestOf | None) -> None:
        """Make it before the plan looks at the source's columns."""
        self._job, self._source, self._digest_of = job, source, digest_of
        self._form_of = getattr(source, "form_of", lambda _: None)
        self._samples = SampleWatch(source)
        self._names: dict[str, str] = {}
        self._files: dict[str, RejectedFile] = {}
        """This run's files that have rejects which can be read again, by their names in the rejects.
        Until the commit, each has the text of its form in place of a dialect's key."""
        self._bad_again: set[tuple[str, str]] = set()
        self._destination = mask(job.destination.describe(), job.secrets) if job.destination else ""

    def start(self, old: Existing) -> None:
        self._old = old

    def name_of(self, label: str) -> str:
        """A file that is loaded again with other content is listed as `a.csv (2)`, so that its lines stay apart."""
        if label not in self._names:
            self._names[label] = name = mask(label, self._job.secrets)
            if self._old.file and (form := self._form_of(label)):
                id, digest = self._load_of(label)
                names = chain([name], (f"{name} ({number})" for number in count(2)))
                self._names[label] = name = next(each for each in names if self._is_free(each, id))
                self._files[name] = RejectedFile(id, self._destination, digest, json.dumps(form), [])
        return self._names[label]

    def is_new(self, reject: Reject, *, is_computed: bool) -> bool:
        if file := self._files.get(reject.file):
            if is_computed:
                file.computed_lines.append(int(reject.line))
            if is_listed := (reject.file, reject.line) in self._listed_lines:
                self._bad_again.add((reject.file, reject.line))
            return not is_listed
        if not self._old.append:
            return True
        if is_listed := self._listed[likeness := self._likeness(reject)] > 0:
            self._listed[likeness] -= 1
        return not is_listed

    def commit(self, like: Collection[os.stat_result | None]) -> None:
        """Just before the rejects are published. Rejects that are replaced take their dialects with them."""
        self._note_passed()
        if not (self._files or (self._old.file and not self._old.append and self._dialects.exists)):
            return
        keys = {form: self._add(form) for form in {file.dialect for file in self._files.values()}}
        for name, file in sorted(self._files.items()):
            lines = sorted(file.computed_lines)
            self._dialects.files[name] = file._replace(dialect=keys[file.dialect], computed_lines=lines)
        self._dialects.save(like)

    def confirm(self, like: Collection[os.stat_result | None]) -> None:
        """Mark the listed files as loaded. Call this once their rows are committed."""
        if self._files:
            for name in self._files:
                self._dialects.files[name] = self._dialects.files[name]._replace(is_loaded=True)
            self._dialects.save(like)

    def _load_of(self, label: str) -> tuple[str, str | None]:
        """Return the id of this load of a file, and its digest."""
        digest = self._digest_of(label) if self._digest_of else None
        load = [mask(label, self._job.secrets), self._job.feed, self._destination, digest]
        return hashlib.sha256(mask(ascii(load), self._job.secrets).encode()).hexdigest()[:32] if digest else "", digest

    def _note_passed(self) -> None:
        if not (self._old.append and self._old.file):
            return
        ids = {file.id for file in self._dialects.files.values() if file.id}
        labels = (each.label for each in self._source.inputs or ())
        passed: dict[str, list[int]] = {self.name_of(each): [] for each in labels if self._load_of(each)[0] in ids}
        for name, line in self._listed_lines - self._bad_again if passed else ():
            if name in passed and line.isdecimal():
                passed[name].append(int(line))
        for name in passed.keys() & self._files.keys():
            self._files[name] = self._files[name]._replace(passed_lines=sorted(passed[name]))

    def _add(self, form_text: str) -> str:
        form = json.loads(form_text)
        columns = {name: column.type for name, column in self._source.schema.items()}
        dialect = {"type": self._job.source.type, "form": form, "columns": columns}
        return self._dialects.add(dialect | {"samples": self._samples.kept(form.get("part"))})

    def _is_free(self, name: str, id: str) -> bool:
        known = self._dialects.files.get(name)
        return known.id == id if known else name not in self._listed_names

    def _likeness(self, reject: Reject) -> Reject:
        """A database may give its rows in another order the next time."""
        return reject if self._job.source.incremental == "files" else reject._replace(line="")

    @cached_property
    def _dialects(self) -> Dialects:
        dialects = Dialects(self._old)
        if self._old.append:
            dialects.load()
        return dialects

    @cached_property
    def _listed(self) -> Counter[Reject]:
        return Counter(map(self._likeness, read_rejects(self._old, is_strict=False) if self._old.append else ()))

    @cached_property
    def _listed_lines(self) -> set[tuple[str, str]]:
        return {(reject.file, reject.line) for reject in self._listed}

    @cached_property
    def _listed_names(self) -> set[str]:
        return {reject.file for reject in self._listed}
