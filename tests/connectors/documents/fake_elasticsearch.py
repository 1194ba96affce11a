"""A stand-in for Elasticsearch 8, written from its REST documentation. It refuses whatever it does not know.

It keeps what a careless client would trip over: documents show only after a refresh, a bulk answers 200 when its items
fail, whole-number fields take fractions, a search stops at 10,000 hits, and a point in time changes its id.
"""

import copy
import fnmatch
import itertools
import json
import operator
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

HANG_UP = None, None
PRIVATE_SETTINGS = ("index.uuid", "index.creation_date", "index.provided_name", "index.version.created")
DYNAMIC_SETTINGS = {"index.hidden", "index.refresh_interval", "index.number_of_replicas", "index.max_result_window"}
HIDES_VECTORS = "index.mapping.exclude_source_vectors"
RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


class Refusal(Exception):
    def __init__(self, status, type, reason):
        self.status, self.error = status, {"type": type, "reason": reason}


def require(condition, reason, status=400, type="illegal_argument_exception"):
    if not condition:
        raise Refusal(status, type, reason)


def only(given, *known):
    require(set(given) <= set(known), f"unknown keys {sorted(set(given) - set(known))}")


def merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def at(document, name):
    parent, _, rest = name.partition(".")
    return at(document[parent], rest) if rest and parent in document else document.get(name)


@dataclass
class Index:
    settings: dict
    mappings: dict
    aliases: dict
    stored: dict = field(default_factory=dict)
    visible: dict = field(default_factory=dict)

    def field(self, name):
        found = self.mappings
        for part in name.split("."):
            found = (found.get("properties") or found.get("fields") or {}).get(part, {})
        return found

    def define(self, name, definition):
        within = self.mappings
        for part in name.split("."):
            require(within.get("type", "object") == "object", f"can't merge a non object mapping [{name}]")
            within = within.setdefault("properties", {}).setdefault(part, {})
        if "properties" in definition:
            for member, each in definition["properties"].items():
                self.define(f"{name}.{member}", each)
            return
        require(within in ({}, definition), f"mapper [{name}] cannot be changed")
        within.update(definition)

    def check(self, value, name=""):
        if isinstance(value, dict | list):
            for key, child in value.items() if isinstance(value, dict) else zip(itertools.repeat(""), value):
                require(name or key not in ("_id", "_index"), f"Field [{key}] is a metadata field")
                self.check(child, f"{name}.{key}".strip("."))
            return
        if not self.field(name):
            require(self.mappings.get("dynamic") != "strict", f"mapping set to strict, [{name}] is not allowed")
            text = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
            guess = {bool: {"type": "boolean"}, int: {"type": "long"}, float: {"type": "float"}, str: text}
            if value is not None:
                self.define(name, guess[type(value)])
        number = r"-?[\d.]+([eE][-+]?\d+)?"
        forms = {"long": number, "integer": number, "double": number, "date": r"\d+|\d{4}-\d\d-\d\d(T[-+:.\dZ]+)?"}
        kind = self.field(name).get("type")
        fits = value is None or kind not in forms or re.fullmatch(forms[kind], str(value))
        require(fits, f"failed to parse field [{name}] of type [{kind}]", type="document_parsing_exception")

    def shown(self, document, hides_vectors):
        hidden = {name for name in document if hides_vectors and self.field(name).get("type") == "dense_vector"}
        return {name: value for name, value in document.items() if name not in hidden}

    def matcher(self, query):
        ((kind, clause),) = query.items()
        if kind == "match_all":
            return lambda document: True
        if kind == "bool":
            only(clause, "filter")
            parts = list(map(self.matcher, clause["filter"]))
            return lambda document: all(part(document) for part in parts)
        require(kind in ("term", "terms", "range"), f"unknown query [{kind}]", type="parsing_exception")
        ((name, wanted),) = clause.items()
        if self.field(name).get("type") in ("text", None):  # Analysed text is not found by its whole value.
            return lambda document: False
        name = name.removesuffix(".keyword")
        if kind == "range":
            return lambda document: all(RANGES[sign](document[name], bound) for sign, bound in wanted.items())
        texts = set(map(str, wanted if kind == "terms" else [wanted]))
        return lambda document: str(at(document, name)) in texts


class FakeElasticsearch:
    """`intercept(method, path, body, proceed)` may answer in the server's place; `proceed(body)` lets it answer."""

    def __init__(self, authorization=None, tls=None):
        self.indexes, self.pits = {}, {}
        self.authorization = authorization
        self.hides_vectors = False
        """As from version 9.2."""
        self.intercept = lambda method, path, body, proceed: proceed(body)
        self._serial = itertools.count()
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.fake = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, method, target, headers, body):
        url = urlsplit(target)

        def proceed(data):
            try:
                return 200, copy.deepcopy(self._route(method, url.path, dict(parse_qsl(url.query)), headers, data))
            except Refusal as refusal:
                return refusal.status, {"error": refusal.error, "status": refusal.status}

        with self._lock:
            return self.intercept(method, url.path, body, proceed)

    def _route(self, method, path, options, headers, body):
        require(self.authorization in (None, headers["Authorization"]), "unable to authenticate user", 401)
        require(not body or headers["Content-Type"] in ("application/json", "application/x-ndjson"), "content", 406)
        name = "/([^_/][^/]*)"
        for known, pattern, handle, *allowed in (
            ("GET", name, self._get, "flat_settings"),
            ("PUT", name, self._create),
            ("DELETE", name, self._delete, "expand_wildcards"),
            ("GET", name + "/_alias", self._get_aliases, "expand_wildcards"),
            ("GET", name + "/_count", self._count),
            ("PUT", name + "/_mapping", self._put_mapping, "write_index_only"),
            ("GET", f"{name}/_settings/{HIDES_VECTORS}", self._get_setting, "include_defaults", "flat_settings"),
            ("PUT", name + "/_settings", self._put_settings),
            ("POST", name + "/_refresh", self._refresh),
            ("POST", name + "/_bulk", self._bulk, "filter_path"),
            ("POST", name + "/_pit", self._open_pit, "keep_alive"),
            ("POST", name + "/_search", self._search, "allow_partial_search_results"),
            ("POST", "/()_search", self._search, "allow_partial_search_results"),
            ("DELETE", "/()_pit", self._close_pit),
            ("POST", "/()_aliases", self._change_aliases),
            ("GET", "/()_template", lambda *_: {}),
            ("POST", "/_index_template/_simulate_index" + name, lambda *_: {}),
        ):
            if known == method and (match := re.fullmatch(pattern, path)):
                only(options, *allowed)
                return handle(unquote(match[1]), options, body if handle == self._bulk else json.loads(body or "{}"))
        raise Refusal(400, "illegal_argument_exception", f"no handler found for uri [{path}] and method [{method}]")

    def _resolve(self, pattern, options=None):
        hidden_too = "*" not in pattern or (options or {}).get("expand_wildcards") == "all"
        found = {
            name: index
            for name, index in self.indexes.items()
            if fnmatch.filter([name, *index.aliases], pattern)
            and (hidden_too or index.settings.get("index.hidden") != "true")
        }
        require(found or "*" in pattern, f"no such index [{pattern}]", 404, "index_not_found_exception")
        return found

    def _get(self, name, options, body):
        require(options.get("flat_settings") == "true", "this fake gives only flat settings")
        parts = ("aliases", "mappings", "settings")
        return {name: {part: getattr(index, part) for part in parts} for name, index in self._resolve(name).items()}

    def _create(self, name, options, body):
        only(body, "settings", "mappings", "aliases")
        taken = any(name == other or name in index.aliases for other, index in self.indexes.items())
        require(not taken, f"index [{name}] already exists", type="resource_already_exists_exception")
        settings = {key: json.dumps(value).strip('"') for key, value in body.get("settings", {}).items()}
        require(not settings.keys() & PRIVATE_SETTINGS, "private index settings can not be set explicitly")
        defaults = {"index.number_of_replicas": "1"} | dict.fromkeys(PRIVATE_SETTINGS, str(next(self._serial)))
        self.indexes[name] = Index(defaults | settings, body.get("mappings", {}), body.get("aliases", {}))
        return {"acknowledged": True}

    def _delete(self, name, options, body):
        self._resolve(name)
        require(name in self.indexes, "wildcards and aliases cannot be deleted")
        del self.indexes[name]
        return {"acknowledged": True}

    def _get_aliases(self, name, options, body):
        return {name: {"aliases": index.aliases} for name, index in self._resolve(name, options).items()}

    def _count(self, name, options, body):
        return {"count": sum(len(index.visible) for index in self._resolve(name).values())}

    def _put_mapping(self, name, options, body):
        only(body, "properties")
        for index in self._resolve(name).values():
            for column, definition in body["properties"].items():
                index.define(column, definition)
        return {"acknowledged": True}

    def _get_setting(self, name, options, body):
        is_shown = self.hides_vectors and options.get("include_defaults") == "true"
        return {name: {"settings": {}, "defaults": {HIDES_VECTORS: "true"}} for name in self._resolve(name) if is_shown}

    def _put_settings(self, name, options, body):
        only(body, *DYNAMIC_SETTINGS)
        for index in self._resolve(name).values():
            changed = index.settings | {key: value and str(value) for key, value in body.items()}
            index.settings = {"index.number_of_replicas": "1"} | {key: text for key, text in changed.items() if text}
        return {"acknowledged": True}

    def _refresh(self, name, options, body):
        for index in self._resolve(name).values():
            index.visible = dict(index.stored)
        return {"_shards": {"total": 2, "successful": 1, "failed": 0}}

    def _bulk(self, name, options, body):
        require(body.endswith(b"\n"), "The bulk request must be terminated by a newline")
        if not any(name == other or name in index.aliases for other, index in self.indexes.items()):
            self._create(name, {}, {})
        (index,) = self._resolve(name).values()
        lines, items = map(json.loads, body[:-1].split(b"\n")), []
        for action in lines:
            ((verb, meta),) = action.items()
            only(action, "create", "index", "update", "delete")
            only(meta, "_id", "routing", *["retry_on_conflict"] * (verb == "update"))
            id = meta["_id"] if "_id" in meta else f"auto{next(self._serial)}"
            require(0 < len(id.encode()) <= 512, "id is empty or too long")
            try:
                items.append(
                    {verb: {"status": self._apply(index, verb, id, None if verb == "delete" else next(lines))}}
                )
            except Refusal as refusal:
                items.append({verb: {"status": refusal.status, "error": refusal.error}})
        return {"items": items}

    def _apply(self, index, verb, id, document):
        exists = id in index.stored
        if verb == "delete":
            return 200 if index.stored.pop(id, None) is not None else 404
        require(not (exists and verb == "create"), f"[{id}]: version conflict, document already exists", 409)
        if verb == "update":
            only(document, "doc", "doc_as_upsert")
            require(exists or document.get("doc_as_upsert"), f"[{id}]: document missing", 404)
            document = merged(index.stored.get(id), document["doc"])
        index.check(document)
        index.stored[id] = document
        return 200 if exists else 201

    def _change_aliases(self, name, options, body):
        aliases = {name: dict(index.aliases) for name, index in self.indexes.items()}
        for action in sorted(body["actions"], key=lambda action: "remove_index" not in action):
            ((verb, details),) = action.items()
            only(action, "add", "remove", "remove_index")
            only(details, "index", "alias", "filter", "is_write_index", "is_hidden", "index_routing", "search_routing")
            index, alias = details.pop("index"), details.pop("alias", None)
            require(index in aliases, f"no such index [{index}]", 404)
            if verb == "remove_index":
                del aliases[index]
            elif verb == "remove":
                require(aliases[index].pop(alias, None) is not None, f"aliases [{alias}] missing", 404)
            else:
                require(alias not in aliases, f"an index exists with the same name as the alias [{alias}]")
                aliases[index][alias] = details
        self.indexes = {name: self.indexes[name] for name in aliases}
        for name, index in self.indexes.items():
            index.aliases = aliases[name]
        return {"acknowledged": True, "errors": False}

    def _open_pit(self, name, options, body):
        require("keep_alive" in options, "[keep_alive] is not specified")
        id = f"pit{next(self._serial)}"
        self.pits[id] = [(index, index.visible) for index in self._resolve(name).values()]
        return {"id": id, "_shards": {"total": 1, "successful": 1, "skipped": 0, "failed": 0}}

    def _close_pit(self, name, options, body):
        only(body, "id")
        require(self.pits.pop(body["id"], None) is not None, "no such point in time", 404)
        return {"succeeded": True, "num_freed": 1}

    def _search(self, name, options, body):
        only(body, "query", "size", "sort", "search_after", "pit", "track_total_hits", "_source")
        answer = {"timed_out": False, "_shards": {"total": 1, "successful": 1, "skipped": 0, "failed": 0}}
        if "pit" in body:
            require(not name, "[indices] cannot be used with point in time")
            require(body["pit"]["id"] in self.pits, "No search context found", 404)
            require(body.get("sort") == ["_shard_doc"], "this fake sorts only by _shard_doc")
            views = self.pits[answer.setdefault("pit_id", f"pit{next(self._serial)}")] = self.pits.pop(
                body["pit"]["id"]
            )
        else:
            require("sort" not in body, "[_shard_doc] sort field cannot be used without [point in time]")
            views = [(index, index.visible) for index in self._resolve(name).values()]
        size, hits, kept, hides = body.get("size", 10), [], body.get("_source"), self.hides_vectors
        if isinstance(kept, dict):
            only(kept, *["exclude_vectors"] * hides)
            kept, hides = None, kept["exclude_vectors"]
        kept = kept and {*kept, *(name.partition(".")[0] for name in kept)}
        for index, documents in views:
            require(size <= int(index.settings.get("index.max_result_window", 10_000)), "Result window is too large")
            query = body.get("query", {"match_all": {}})
            if "ids" in query:
                documents = {id: each for id, each in documents.items() if id in query["ids"]["values"]}
            matches = index.matcher({"match_all": {}} if "ids" in query else query)
            hits += [(id, index.shown(each, hides)) for id, each in documents.items() if matches(each)]
        start = body.get("search_after", [-1])[0] + 1
        answer["hits"] = {
            "hits": [
                {"_id": id, "_source": {k: v for k, v in source.items() if not kept or k in kept}, "sort": [place]}
                for place, (id, source) in enumerate(hits[start : start + size], start)
            ]
        }
        if (most := body.get("track_total_hits", 10_000)) is not False:
            total = len(hits) if most is True else min(len(hits), most)
            answer["hits"]["total"] = {"value": total, "relation": "eq" if total == len(hits) else "gte"}
        return answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, answer = self.server.fake.answer(self.command, self.path, self.headers, body)
        if status is None:
            self.close_connection = True
            return
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("X-Elastic-Product", "Elasticsearch")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_DELETE = respond

    def log_message(self, *arguments):
        pass
