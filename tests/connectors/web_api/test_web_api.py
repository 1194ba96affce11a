"""The web_api source, against servers on loopback."""

import gzip
import json
import pickle
import time

import pytest

from brewery import Fill, Pot, Pour
from brewery.connectors.base import Folders
from brewery.connectors.web_api.source import ApiSource
from brewery.errors import BreweryError, JobError
from tests.connectors.web_api.server import Reply, api

__all__ = ["api"]

ROWS = [{"id": n} for n in range(1, 6)]
ALL = "id\n1\n2\n3\n4\n5\n"
SECRET = "s3cr3t+/="
CURSOR, PAGE, OFFSET = {"strategy": "cursor", "cursor_field": "next"}, {"strategy": "page"}, {"strategy": "offset"}


def read(job, server, extract=None, **connection):
    connection, extract = {"base_url": f"{server.url}/v1/", **connection}, {"table": "/orders", **(extract or {})}
    return job.write(source={"type": "web_api", "connection": connection, "extract": extract}).result()


def failure(*arguments, **connection):
    with pytest.raises(BreweryError) as caught:
        read(*arguments, **connection)
    return str(caught.value)


def in_turn(*replies):
    rest = list(replies)
    return lambda _: rest.pop(0) if len(rest) > 1 else rest[0]


def paged(wrap, name="at", scale=1, first=0):
    """Two records at a time, whatever is asked for. `wrap` gets them, and the next offset unless they are the last."""

    def answer(request):
        at = max(int(request.query.get(name, first)) - first, 0) * scale
        return wrap(ROWS[at : at + 2], at + 2 if at + 2 < len(ROWS) else None)

    return answer


@pytest.mark.parametrize(
    ("pagination", "answer"),
    [
        (None, paged(lambda rows, at: Reply(rows, headers=at and {"Link": f'<?at={at}>; rel="next"'}))),
        (
            {"strategy": "next_url", "next_field": "@odata.nextLink"},
            paged(lambda rows, at: {"value": rows, "@odata.nextLink": at and f"/v1/orders?at={at}"}),
        ),
        (CURSOR, paged(lambda rows, at: {"items": rows, "next": at, "total": 5}, "cursor")),
        (
            {"strategy": "cursor", "cursor_field": "data.-1.id", "param": "at"},
            paged(lambda rows, at: {"data": rows, "has_more": bool(at)}),
        ),
        ({"strategy": "cursor", "cursor_field": "-1.id", "param": "at"}, paged(lambda rows, _: rows)),
        (CURSOR, in_turn({"items": [], "next": "a"}, {"items": ROWS, "next": "b"}, {"items": [], "next": "b"})),
        (PAGE | {"page_size": 100}, paged(lambda rows, _: rows, "page", 2, 1)),
        (OFFSET, paged(lambda rows, _: {"expand": "names", "maxResults": 2, "issues": rows}, "offset")),
        (PAGE | {"start": 0}, paged(lambda rows, _: rows, "page", 2)),
        (PAGE, paged(lambda rows, _: rows or Reply({}, 404), "page", 2, 1)),
        (PAGE, paged(lambda rows, _: {"data": rows or ROWS[4:], "total": 5}, "page", 2, 1)),
        (OFFSET | {"page_size": 100}, paged(lambda rows, _: {"data": rows, "count": len(rows)}, "offset")),
        (OFFSET, paged(lambda rows, _: rows or Reply(b"", 204), "offset")),
        ({"strategy": "none"}, in_turn({"data": ROWS, "next": "a", "total": 9})),
        (None, in_turn({"data": ROWS, "next_cursor": "a", "has_more": False, "owner": {"count": 9}})),
        (None, in_turn(Reply(gzip.compress(json.dumps(ROWS).encode()), headers={"Content-Encoding": "gzip"}))),
        (None, in_turn("\n".join(map(json.dumps, ROWS)).encode())),
        (None, in_turn(Reply({}, 503), Reply(b"[{", headers={"Content-Length": 9}), ROWS)),
    ],
)
def test_every_page_is_read(job, api, pagination, answer):
    server = api(answer)
    assert read(job, server, pagination=pagination) == ALL
    assert server.seen[0].path == "/v1/orders"


@pytest.mark.parametrize(
    ("pagination", "answer", "words"),
    [
        (None, in_turn({"data": ROWS, "links": {"next": "/2"}}), "next_url, next_field: 'links.next'"),
        (None, in_turn({"items": ROWS, "links": [{"rel": "next", "href": "/2"}]}), "links.0.href shows"),
        (None, in_turn({"items": ROWS, "nextPageToken": "x"}), "cursor_field: 'nextPageToken'"),
        (None, in_turn({"records": ROWS, "offset": "itr1"}), "offset shows"),
        (None, in_turn({"data": ROWS, "pageInfo": {"hasNextPage": True}}), "more pages"),
        (None, in_turn({"data": ROWS, "meta": {"total": 6}}), "gives 6 records, but 5 were read"),
        (None, in_turn({"data": ROWS, "total_pages": 2}), "gives 2 pages"),
        (None, in_turn(Reply(ROWS, headers={"X-Total-Count": 6})), "X-Total-Count gives 6"),
        (CURSOR, in_turn({"data": ROWS, "next_cursor": "a"}), "cursor_field: 'next_cursor'"),
        (CURSOR, in_turn({"data": ROWS, "next": {"a": 1}}), "does not hold a cursor"),
        (CURSOR, in_turn({"data": ROWS[:1], "next": "a"}, {"data": ROWS[1:], "next": "a"}), "read already"),
        (OFFSET, in_turn(ROWS), "(page 2): the page repeats"),
        (OFFSET, in_turn({"data": ROWS, "count": 5}), "the page repeats"),
        (OFFSET, in_turn({"data": ROWS, "total": 9}, {"data": [], "total": 0}), "check_total"),
        (OFFSET, in_turn(ROWS, Reply({}, 404)), "404"),
        (OFFSET, in_turn(ROWS, {"message": "slow down"}), "not a list, as before: 'slow down'"),
        (OFFSET, in_turn(ROWS, b""), "not a JSON object or list"),
        (OFFSET, in_turn({"data": ROWS}, {"data": [], "errors": [{"message": "late"}]}), "a failure: 'late'"),
        (PAGE, paged(lambda rows, _: rows, "page", 2), "also has a page 0"),
        (None, in_turn(b"<html>Sign in</html>"), "sign-in"),
        (None, in_turn(b'{"data": [{"id": 1}'), "cut short"),
        (None, in_turn({"message": "hello"}), "extract.records"),
        (None, in_turn({"items": []}), "columns_if_empty"),
        (None, in_turn(Reply({}, 500)), "500 Internal Server Error"),
        (None, in_turn(Reply({}, 429, {"Retry-After": 3600})), "over 300 seconds"),
        (None, in_turn(Reply(ROWS, headers={"Link": "<file:///a>; rel=next"})), "not at an https address"),
    ],
)
def test_nothing_is_cut_short_or_doubled(job, api, pagination, answer, words):
    assert words in failure(job, api(answer), pagination=pagination)
    assert not job.output.exists()


def test_a_pasted_value_stays_in_its_part_of_the_path(job, api, monkeypatch):
    monkeypatch.setenv("SHOP", "../a?b=c")
    server = api(in_turn(ROWS))
    assert read(job, server, {"table": "shops/${ENV:SHOP}/orders"}) == ALL
    assert (server.seen[0].path, server.seen[0].query) == ("/v1/shops/..%2Fa%3Fb%3Dc/orders", {})


def test_parameters_stay_text(job, api):
    server = api(in_turn({"data": {"items": []}}))
    params = {"q": "a&b=c #é", "on": True, "n": 5}
    extract = {"table": "orders?x=1", "params": params, "records": "data.items", "columns_if_empty": ["id"]}
    assert read(job, server, extract, pagination=CURSOR | {"page_size": 7}) == "id\n"
    assert server.seen[0].query == {"x": "1", "q": "a&b=c #é", "on": "true", "n": "5", "limit": "7"}


@pytest.mark.parametrize(
    ("connection", "first"),
    [({}, Reply({}, 429, {"Retry-After": 1})), ({"rate_limit": "60/min"}, Reply([], headers={"Link": "<2>;rel=next"}))],
)
def test_it_waits(job, api, connection, first):
    started = time.monotonic()
    assert read(job, api(in_turn(first, ROWS)), **connection) == ALL
    assert time.monotonic() - started >= 1


LOGINS = [
    ({"type": "bearer", "token": SECRET}, "Authorization", f"Bearer {SECRET}"),
    ({"type": "basic", "username": "me", "password": SECRET}, "Authorization", "Basic bWU6czNjcjN0Ky89"),
    ({"type": "api_key", "api_key": SECRET}, "X-API-Key", SECRET),
    ({"type": "api_key", "api_key": SECRET, "param": "key"}, "key", SECRET),
]


@pytest.mark.parametrize(("auth", "name", "value"), LOGINS)
@pytest.mark.parametrize("status", [200, 302])
def test_credentials_stay_on_their_server(job, api, auth, name, value, status):
    other = api(in_turn(ROWS))
    target = f"{other.url}/2" + "?key=s3cr3t%2B%2F%3D" * (name == "key")
    onward = Reply([], status, {"Location": target, "Link": f"<{target}>; rel=next"})
    server = api(in_turn(Reply([], 307, {"Location": "/moved"}), onward))
    assert read(job, server, auth=auth, headers={"X-Shop": "owl"}) == ALL
    assert [(each.headers[name] or each.query[name], each.headers["X-Shop"]) for each in server.seen] == [
        (value, "owl")
    ] * 2
    assert [(each.headers[name], each.query, each.headers["X-Shop"]) for each in other.seen] == [(None, {}, None)]


@pytest.mark.parametrize(("auth", "name", "value"), LOGINS)
def test_credentials_are_masked(job, api, auth, name, value):
    said = failure(job, api(in_turn(Reply({"error": {"message": f"bad {value}"}}, 401))), auth=auth)
    assert "401 Unauthorized: 'bad " in said and value.split()[-1] not in said


def test_brewers_get_no_credentials(api, tmp_path):
    connection = {"base_url": api(in_turn(ROWS)).url, "auth": LOGINS[3][0]}
    source = ApiSource(type="web_api", connection=connection, extract={"table": "a", "params": {"sig": SECRET}})
    reader = source.open(Folders(tmp_path))
    assert b"s3cr3t" not in pickle.dumps(reader._texts) + repr(source).encode()
    reader.close()


@pytest.mark.parametrize("in_form", [False, True])
def test_oauth2_renews_a_revoked_token(job, api, in_form):
    tokens = iter(["first", "second"])

    def grant(request):
        basic = request.headers["Authorization"] == "Basic bWU6czNjcjN0JTJCJTJGJTNE"
        is_known = request.form.get("client_secret") == SECRET if in_form else basic
        return {"access_token": next(tokens), "expires_in": 3600} if is_known else Reply({"error": "who"}, 401)

    issuer = api(grant)
    server = api(in_turn(Reply(ROWS[:2], headers={"Link": "<2>; rel=next"}), Reply({}, 401), ROWS[2:]))
    auth = {"type": "oauth2", "token_url": issuer.url, "client_id": "me", "client_secret": SECRET, "scope": "read"}
    assert read(job, server, auth=auth) == ALL
    assert [each.headers["Authorization"] for each in server.seen] == ["Bearer first"] * 2 + ["Bearer second"]
    assert issuer.seen[0].form == {"grant_type": "client_credentials", "scope": "read"}
    assert "cannot get a token" in failure(job, server, auth=auth | {"client_secret": "wrong"})


def test_hydras_keys(job, api):
    server = api(paged(lambda rows, at: {"data": rows, "next": at}, "cursor"))
    source = {"type": "web_api", "connection": {"base_url": server.url}, "extract": {"table": "orders"}}
    source |= {"auth": {"type": "bearer", "token": SECRET}, "pagination": CURSOR | {"page_size": 2}}
    assert job.write(source=source).result() == ALL


def test_python_and_copy(job, api):
    url, rows = api(in_turn(ROWS)).url, Pour.frame()
    Pot().add_source(Fill.web_api(url, params={"a": 1}, auth=LOGINS[0][0])).add_ingredient(rows).brew()
    assert rows.result.to_dicts() == ROWS
    keys = ("--set", "source.type=web_api", "--set", f"source.connection.headers.X-Shop-Key={SECRET}")
    assert job.command("copy", url, "-", *keys, "--save", "saved").stdout == ALL
    assert "X-Shop-Key: ${SECRET:" in (job.path / "saved" / "sources.yaml").read_text()


@pytest.mark.parametrize(
    ("connection", "words"),
    [
        ({"auth": {"type": "bearer"}}, "needs a value for `token`"),
        ({"auth": {"type": "bearer", "token": "a\r\nX: y"}}, "one line of ASCII"),
        ({"pagination": PAGE | {"cursor_field": "a"}}, "does not go with strategy page"),
        ({"rate_limit": "fast"}, "such as 5/s"),
        ({"base_url": "example.com"}, "https://HOST"),
    ],
)
def test_wrong_keys(job, api, connection, words):
    with pytest.raises(JobError, match=words):
        read(job, api(in_turn(ROWS)), **connection)


def test_a_cursor_field_of_the_records_is_pointed_out(job, api):
    server = api(in_turn({"data": ROWS, "has_more": True}))
    assert "set `cursor_field` to 'data.-1.id'" in failure(job, server, pagination=CURSOR | {"cursor_field": "id"})
