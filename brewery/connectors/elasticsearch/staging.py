"""Replacing an index: a hidden copy of its definition is filled, and then takes over its name as an alias."""

from __future__ import annotations

from contextlib import suppress
from fnmatch import fnmatchcase

from brewery.connectors.documents.loading import is_staging, staging_name
from brewery.connectors.elasticsearch.client import Client, RequestFailed, path_of
from brewery.connectors.elasticsearch.mapping import Json
from brewery.connectors.elasticsearch.search import describe_indexes, require_whole
from brewery.errors import JobError, OutsideError, Place

_WHILE_LOADING = {
    "index.hidden": True,  # Or a search of `orders*` would find the rows twice.
    "index.refresh_interval": "-1",
    "index.number_of_replicas": 0,
}
_SET_BY_THE_SERVER = (
    "index.creation_date",
    "index.history.uuid",
    "index.provided_name",
    "index.remote_store.",
    "index.resize.",
    "index.routing.allocation.initial_recovery.",
    "index.shrink.",
    "index.uuid",
    "index.verified_before_close",
    "index.version.",
)


def only_index(indexes: dict[str, Json], name: str, mode: str) -> tuple[str, Json]:
    """The index behind a name, if the name stands for all of it and for nothing else."""
    (real_name, index), *others = indexes.items()
    if "data_stream" in index:
        reason = "it is a data stream"
    elif others:
        reason = f"it is an alias of {len(indexes)} indexes"
    elif index["aliases"].get(name, {}).keys() & {"filter", "index_routing", "search_routing"}:
        reason = f"it is an alias of only a part of {real_name}"
    elif any(key.startswith("index.blocks.") and value == "true" for key, value in index["settings"].items()):
        reason = "its settings block it (index.blocks)"
    else:
        return real_name, index
    raise JobError(f"mode {mode} cannot load this: {reason}", Place(name))


def written_index(indexes: dict[str, Json], name: str) -> Json:
    """The index that gets what is written to a name: the alias's write index, or a data stream's newest."""
    if not indexes:
        raise OutsideError("the index was deleted during the run", Place(name))
    return indexes[
        max(indexes, key=lambda each: (indexes[each]["aliases"].get(name, {}).get("is_write_index", 0), each))
    ]


def definition_for(client: Client, indexes: dict[str, Json]) -> Json:
    """The index's mappings and settings or, for a new one, those that the server's templates would give it."""
    if indexes:
        return written_index(indexes, client.label)
    template = _template_for(client, client.label) or _legacy_template_for(client, client.label)
    return {"mappings": template.get("mappings", {}), "settings": _flat(template.get("settings", {}))}


def _template_for(client: Client, name: str) -> Json:
    simulated = client.call("POST", "/_index_template/_simulate_index" + path_of(name), absent=403) or {}
    return simulated.get("template") or {}


def _legacy_template_for(client: Client, name: str) -> Json:
    """Legacy templates apply where no other does. All that match are merged, and the highest order wins."""
    merged: Json = {}
    for each in sorted((client.call("GET", "/_template", absent=403) or {}).values(), key=lambda each: each["order"]):
        if any(fnmatchcase(name, pattern) for pattern in each["index_patterns"]):
            merged = _merged(merged, each)
    return merged


def _merged(old: Json, new: Json) -> Json:
    """A field's definition is replaced whole, and the newer dynamic templates come first."""
    both = old | new
    for key in old.keys() & new.keys():
        if key == "dynamic_templates":
            both[key] = new[key] + old[key]
        elif isinstance(old[key], dict) and isinstance(new[key], dict) and not isinstance(new[key].get("type"), str):
            both[key] = _merged(old[key], new[key])
    return both


class StagingIndex:
    def __init__(self, client: Client, definition: Json) -> None:
        self.name = staging_name(client.label)
        self._client = client
        self._mappings = definition["mappings"]
        self._settings = {
            key: value for key, value in definition["settings"].items() if not key.startswith(_SET_BY_THE_SERVER)
        }
        self._while_loading = dict(_WHILE_LOADING)
        self._may_be_live = False

    def create(self) -> None:
        """Create the copy. Aliases from templates would expose it, so they are made to match nothing, and removed."""
        self._template_aliases = _template_for(self._client, self.name).get("aliases", {})
        inert = {
            alias: options | {"is_write_index": False, "filter": {"match_none": {}}}
            for alias, options in self._template_aliases.items()
        }
        try:
            self._put(inert)
        except RequestFailed as error:
            if "serverless mode" not in str(error):
                raise
            del self._while_loading["index.number_of_replicas"]  # Elastic Serverless manages them itself.
            self._put(inert)
        if inert:
            actions = [{"remove": {"index": self.name, "alias": alias}} for alias in inert]
            self._client.call("POST", "/_aliases", {"actions": actions}, repeatable=False)

    def _put(self, aliases: Json) -> None:
        body = {"mappings": self._mappings, "settings": self._settings | self._while_loading, "aliases": aliases}
        self._client.call("PUT", path_of(self.name), body, repeatable=False)

    def finish(self, rows: int) -> None:
        call, place = self._client.call, Place(self._client.label)
        # Had another run deleted the copy, the next bulk would have made a plain index of the same name.
        copy = written_index(describe_indexes(self._client, self.name), self._client.label)
        if copy["settings"].get("index.hidden") != "true":
            raise OutsideError("another run replaced the index meanwhile", place)
        require_whole(call("POST", path_of(self.name, "/_refresh")), self._client.label)
        count = call("GET", path_of(self.name, "/_count"))["count"]
        if count != rows:
            raise OutsideError(f"{rows:,} rows were sent, but the server counts {count:,}", place)
        self._restore(*self._while_loading.keys() - {"index.hidden"})

    def swap(self) -> list[str]:
        """Return notes for the run's summary."""
        label, notes = self._client.label, []
        copies = self._client.call("GET", path_of(f"{label}*brewery*", "/_alias?expand_wildcards=all"))
        # Copies left by killed runs are deleted in the same request, so that none can be made live in between.
        obsolete = {name for name in copies if is_staging(name, label) and name != self.name}
        aliases: dict[str, Json] = {label: {}}
        actions: list[Json] = []
        if indexes := describe_indexes(self._client, label):
            old_name, old = only_index(indexes, label, "replace")
            if old_name == label or old_name in obsolete:
                obsolete.add(old_name)
                aliases |= self._template_aliases | old["aliases"]
            else:
                actions.append({"remove": {"index": old_name, "alias": label}})
                aliases[label] = old["aliases"][label]
                notes.append(f"{label} was an alias of {old_name}, which is kept with its old rows")
        else:
            aliases |= _template_for(self._client, label).get("aliases", {})
        actions += [{"remove_index": {"index": name}} for name in sorted(obsolete)]
        actions += [{"add": {"index": self.name, "alias": alias, **options}} for alias, options in aliases.items()]
        self._may_be_live = True
        try:
            self._client.call("POST", "/_aliases", {"actions": actions}, repeatable=False)
        except RequestFailed as error:
            self._may_be_live = error.in_doubt
            raise
        self._restore("index.hidden")
        return notes

    def discard(self) -> None:
        if not self._may_be_live:
            with suppress(RequestFailed):  # The next replace removes it.
                self._client.attempt("DELETE", path_of(self.name), None)

    def _restore(self, *keys: str) -> None:
        self._client.call("PUT", path_of(self.name, "/_settings"), {key: self._settings.get(key) for key in keys})


def _flat(settings: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for key, value in settings.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
