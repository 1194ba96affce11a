"""Tests that take `index` run on OpenSearch, and on Elasticsearch or its fake. Those that take `fake` use only that."""

import ssl
import subprocess
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import polars as pl
import pytest

from brewery.connectors.documents import loading
from brewery.connectors.elasticsearch import search
from brewery.errors import DataError, JobError, OutsideError
from tests.connectors.documents.fake_elasticsearch import HANG_UP, FakeElasticsearch

THREE = [{"n": 1}, {"n": 2}, {"n": 3}]
REJECTED = {"status": 429, "error": {"type": "es_rejected_execution_exception", "reason": "the queue is full"}}


def once(fake, ending, answer, times=1):
    """Have `answer(body, proceed)` take the next requests whose path has this ending. Returns all their bodies."""
    bodies = []

    def intercept(method, path, body, proceed):
        if path.endswith(ending):
            bodies.append(body)
            if len(bodies) <= times:
                return answer(body, proceed)
        return proceed(body)

    fake.intercept = intercept
    return bodies


def lose_the_answer(body, proceed):
    proceed(body)
    return HANG_UP


def put_off_the_first_row(body, proceed):
    verb = body[2:8].decode()
    rest = body.split(b"\n", 2)[2]
    return 200, {"items": [{verb: REJECTED}, *(proceed(rest)[1]["items"] if rest else [])]}


def test_a_new_index_is_mapped_from_the_plan(index):
    rows = pl.DataFrame(
        {
            "n": [1],
            "price": [1.0],
            "text": ["2020-01-01"],
            "day": [date(1, 2, 3)],
            "at": [datetime(2020, 1, 2, 3, 4, 5, 678901)],
            "none": pl.Series([None], dtype=pl.Int64),
            "exact": [Decimal("12345678901234567890.10")],
            "parts": [[{"weight": 1.0}]],
        }
    )
    index.load(rows, "replace")
    fields = index.definition()["mappings"]["properties"]
    types = ["long", "double", "text", "date", "date", "long", "double"]
    assert [fields[name]["type"] for name in rows.columns[:-1]] == types
    assert fields["parts"]["properties"]["weight"]["type"] == "double"
    expected = rows.with_columns(pl.col("exact").cast(pl.String), parts=pl.lit('[{"weight":1.0}]'))
    assert index.read().equals(expected)
    assert index.read().schema == expected.schema


def test_replace_keeps_mapping_settings_and_aliases(index):
    aliases = {f"{index.table}-small": {"filter": {"range": {"n": {"lt": 2}}}}}
    settings = {"index.refresh_interval": "7s", "index.number_of_replicas": "2", "index.max_result_window": "10001"}
    index.create({"n": {"type": "integer"}}, settings=settings, aliases=aliases)
    before = index.definition()
    for _ in range(2):
        index.load(THREE, "replace")
        after = index.definition()
        assert after["mappings"] == before["mappings"]
        assert after["aliases"] == before["aliases"] | {index.table: {}}
        assert after["settings"].keys() == before["settings"].keys()
        assert after["settings"].items() >= settings.items()
        assert (index.rows(), len(index.names())) == (THREE, 1)


def test_replace_follows_a_template_for_a_new_index(opensearch_index):
    index = opensearch_index
    template = {"mappings": {"properties": {"n": {"type": "short"}}}, "settings": {"refresh_interval": "7s"}}
    index.http("PUT", f"_index_template/{index.table}", {"index_patterns": [index.table], "template": template})
    try:
        index.load(THREE, "replace")
    finally:
        index.http("DELETE", f"_index_template/{index.table}")
    assert index.definition()["mappings"] == template["mappings"]
    assert index.definition()["settings"]["index.refresh_interval"] == "7s"


def test_replace_moves_an_alias_but_keeps_its_index(index):
    index.http("PUT", f"{index.table}-v1", {"aliases": {index.table: {}}})
    index.seed([{"n": 0}])
    assert "is kept" in index.load(THREE, "replace").notes[0]
    assert index.rows() == THREE
    assert index.http("GET", f"{index.table}-v1/_count")["count"] == 1


@pytest.mark.parametrize(
    ("aliases", "message"), [([{}, {}], "alias of 2 indexes"), ([{"filter": {"term": {"n": 1}}}], "only a part")]
)
def test_replace_refuses_other_aliases(index, aliases, message):
    for number, alias in enumerate(aliases):
        index.http("PUT", f"{index.table}-{number}", {"aliases": {index.table: alias}})
    with pytest.raises(JobError, match=message):
        index.load(THREE, "replace")


@pytest.mark.parametrize("rows", [{"n": [1.0, 1.9]}, "n\n1\n1.9\n", {"n": [[1.0, 1.9]]}, {"o": [{"n": 1.9}]}])
def test_a_fraction_is_not_cut_to_fit_the_mapping(index, rows):
    index.create({"n": {"type": "long"}, "o": {"properties": {"n": {"type": "long"}}}})
    with pytest.raises(DataError, match=r"as int, which cannot hold '1\.9'"):
        index.load(rows, "append")
    assert index.rows() == []


def test_text_takes_the_mapped_type_and_finds_its_key(index):
    index.create({"n": {"type": "long"}, "price": {"type": "double"}})
    index.seed([{"n": "1", "price": 0}])
    index.load("n,price\n01,2.50\n", "upsert", key="n")
    assert index.rows() == [{"n": 1, "price": 2.5}]


def test_upsert_matches_a_date_however_it_was_written(opensearch_index):
    opensearch_index.create({"at": {"type": "date"}})
    opensearch_index.seed([{"at": 86_400_000, "n": 0}, {"at": "1970-01-03T01:00:00+01:00", "n": 0}])
    opensearch_index.load({"at": [date(1970, 1, 2), date(1970, 1, 3)], "n": [1, 2]}, "upsert", key="at")
    assert [row["n"] for row in opensearch_index.rows()] == [1, 2]


@pytest.mark.parametrize("key", ["day", "day,at"])
def test_upsert_finds_more_dates_than_a_search_may_have_clauses(opensearch_index, key):
    days = [date(2000, 1, 1) + timedelta(n) for n in range(1100)]
    opensearch_index.load({"day": days, "at": days}, "append")
    opensearch_index.load({"day": days, "at": days, "n": range(1100)}, "upsert", key=key)
    assert [row["n"] for row in opensearch_index.rows()] == list(range(1100))


def test_upsert_keeps_a_dot_that_the_documents_have_in_a_name(index):
    index.seed([{"n": 1, "log.level": "old", "home": {"city": "old"}}])
    index.load({"n": [1], "log.level": ["a"], "home.city": ["b"]}, "upsert", key="n")
    assert index.rows() == [{"n": 1, "log.level": "a", "home": {"city": "b"}}]


def test_append_makes_the_data_stream_that_a_template_asks_for(opensearch_index):
    index = opensearch_index
    index.http("PUT", f"_index_template/{index.table}", {"index_patterns": [index.table], "data_stream": {}})
    index.cleanup.callback(index.http, "DELETE", f"_index_template/{index.table}")
    index.cleanup.callback(index.http, "DELETE", f"_data_stream/{index.table}*")
    for n in (1, 2):
        index.load({"@timestamp": [date(2020, 1, n)], "n": [n]}, "append")
    assert sorted(index.read()["n"]) == [1, 2]
    with pytest.raises(JobError, match="it is a data stream"):
        index.load(THREE, "replace")


def test_upsert_narrows_a_search_that_finds_too_much(index):
    index.create(settings={"index.max_result_window": 5})
    index.seed([{"n": n, "k": k, "v": 0} for n in range(4) for k in range(4)])
    index.load([{"n": n, "k": n, "v": 1} for n in range(4)], "upsert", key="n,k")
    assert sorted(index.read().rows()) == [(n, k, int(n == k)) for n in range(4) for k in range(4)]


def test_upsert_refuses_a_key_that_it_cannot_rely_on(index):
    index.create({"words": {"type": "text"}})
    index.seed([{"n": 1, "words": "a"}, {"n": 1, "long": "x" * 300}])
    with pytest.raises(DataError, match="more than 256 characters"):
        index.load({"long": ["x" * 300]}, "upsert", key="long")
    with pytest.raises(DataError, match="several documents have n = 1"):
        index.load(THREE, "upsert", key="n")
    with pytest.raises(JobError, match="exact values"):
        index.load({"words": ["a"]}, "upsert", key="words")


def test_a_refused_upsert_says_which_rows_were_written(index):
    index.create({"n": {"type": "long"}, "day": {"type": "date"}})
    with pytest.raises(DataError, match=r"output row 3.*\[day\]") as failure:
        index.load({"n": [1, 2, 3, 4], "day": ["2020-01-01", None, "never", None]}, "upsert", key="n")
    assert "3 rows of the output (1 to 2, 4). Running again is safe." in failure.value.__notes__[0]
    assert [row["n"] for row in index.rows()] == [1, 2, 4]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2020-01-01", "2020-01-01T10:00"], [datetime(2020, 1, 1), datetime(2020, 1, 1, 10)]),
        (["2020-01-01T10:00:00+02:00", None], [datetime(2020, 1, 1, 8, tzinfo=UTC), None]),
        (["2020-01-01", 5], ["2020-01-01", "5"]),
    ],
)
def test_dates_get_a_type_only_if_it_holds_them_all(index, values, expected):
    index.create({"at": {"type": "date"}})
    index.seed([{"n": n, "at": value} for n, value in enumerate(values)])
    assert index.read().sort("n")["at"].to_list() == expected


def test_nanoseconds_are_read(index):
    index.create({"at": {"type": "date_nanos"}})
    index.seed([{"n": 0, "at": "1970-01-01T00:00:00.123456789Z"}, {"n": 1, "at": "1970-01-01T00:00:01Z"}])
    assert index.read().sort("n")["at"].dt.epoch("ns").to_list() == [123456789, 10**9]


def test_ids_are_read_on_request(index):
    index.load({"_id": ['a/"é'], "n": [1]}, "append")
    assert index.read(include_id=True).to_dicts() == [{"_id": 'a/"é', "n": 1}]


def test_the_sort_for_older_opensearch_misses_nothing_across_shards(opensearch_index, monkeypatch):
    monkeypatch.setattr(search, "_SHARD_DOC_SINCE", (99, 0))
    opensearch_index.create(settings={"index.number_of_shards": 3, "index.max_result_window": 50})
    opensearch_index.seed([{"n": n} for n in range(400)])
    assert sorted(opensearch_index.read()["n"]) == list(range(400))


@pytest.mark.parametrize("since", [search._SHARD_DOC_SINCE, (99, 0)])
def test_pages_miss_nothing_across_indexes(opensearch_index, monkeypatch, since):
    monkeypatch.setattr(search, "_SHARD_DOC_SINCE", since)
    alike = "".join(f'{{"index":{{"_id":"{n}"}}}}\n{{"n":{n}}}\n' for n in range(10))
    for name in (f"{opensearch_index.table}-a", f"{opensearch_index.table}-b"):
        opensearch_index.http("PUT", name, {"settings": {"index.max_result_window": 3}})
        opensearch_index.http("POST", f"{name}/_bulk?refresh", alike)
    assert sorted(opensearch_index.read(table=f"{opensearch_index.table}-*")["n"]) == sorted([*range(10)] * 2)


@pytest.mark.parametrize(
    ("version", "first"),
    [
        ({"distribution": "opensearch", "number": "3.10.0"}, "_shard_doc"),
        ({"distribution": "opensearch", "number": "2.19.1"}, "_doc"),
        ({"number": "7.10.2"}, "_doc"),
    ],
)
def test_the_sort_follows_the_true_version(version, first):
    assert search._opensearch_sort(SimpleNamespace(call=lambda *_, **__: {"version": version}))[0] == first


@pytest.mark.parametrize("mode", ["replace", "append", "upsert"])
@pytest.mark.parametrize("fault", [lambda *_: (429, REJECTED), lose_the_answer, put_off_the_first_row])
def test_passing_faults_neither_lose_nor_repeat_rows(fake, faked, mode, fault):
    bodies = once(fake, "_bulk", fault, times=2)
    faked.load(THREE, mode, key="n")
    assert (faked.rows(), len(bodies)) == (THREE, 3)
    if fault is put_off_the_first_row and mode != "upsert":
        assert bodies[-1].count(b"\n") == 2


def test_a_request_that_is_too_large_names_the_limit(fake, faked):
    bodies = once(fake, "_bulk", lambda *_: (413, {}))
    with pytest.raises(OutsideError, match="max_content_length"):
        faked.load(THREE, "replace")
    assert len(bodies) == 1


def test_a_row_in_the_failure_store_is_not_written(fake, faked):
    once(fake, "_bulk", lambda *_: (200, {"items": [{"create": {"status": 201, "failure_store": "used"}}]}))
    with pytest.raises(DataError, match=r"output row 1: .* failure store"):
        faked.load(THREE[:1], "append")


def test_a_row_that_was_put_off_does_not_overtake_a_later_one(fake, faked):
    once(fake, "_bulk", put_off_the_first_row)
    faked.load({"n": [1, 1], "v": ["first", "last"]}, "upsert", key="n")
    assert faked.rows() == [{"n": 1, "v": "last"}]


def test_a_lasting_overload_ends_the_run(fake, faked):
    once(fake, "_bulk", put_off_the_first_row, times=4)
    with pytest.raises(OutsideError, match="output row 1: the server refused it: the queue is full") as failure:
        faked.load(THREE, "append")
    assert (faked.rows(), failure.value.__notes__) == ([], [f"{faked.table} was created."])


def test_a_lost_answer_about_given_ids_is_told(fake, faked):
    once(fake, "_bulk", lose_the_answer)
    with pytest.raises(OutsideError) as failure:
        faked.load({"_id": ["a", "b"]}, "append")
    assert "perhaps written: 2 rows of the output (1 to 2)" in failure.value.__notes__[0]


def test_an_append_that_cannot_be_taken_back_is_told(fake, faked, monkeypatch):
    monkeypatch.setattr(loading, "REQUEST_ROWS", 2)
    forbidden = 403, {"error": "forbidden"}
    once(fake, "_bulk", lambda body, proceed: proceed(body) if b'"n":1' in body else forbidden, times=9)
    with pytest.raises(OutsideError, match="403") as failure:
        faked.load(THREE, "append")
    assert f"Written to {faked.table}: 2 rows of the output (1 to 2)." in failure.value.__notes__[0]


def test_a_short_count_stops_a_replace(fake, faked):
    faked.seed([{"n": 0}])
    once(fake, "_count", lambda *_: (200, {"count": 2}))
    with pytest.raises(OutsideError, match="3 rows were sent, but the server counts 2"):
        faked.load(THREE, "replace")
    assert (faked.rows(), faked.names()) == ([{"n": 0}], [faked.table])


def test_a_swap_whose_answer_is_lost_deletes_nothing(fake, faked):
    once(fake, "_aliases", lose_the_answer)
    with pytest.raises(OutsideError) as failure:
        faked.load(THREE, "replace")
    assert "either all of its old rows or all of the new" in failure.value.__notes__[0]
    assert faked.rows() == THREE


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"timed_out": True}, "timed out"),
        ({"_clusters": {"total": 2, "successful": 1, "skipped": 1}}, "1 of 2 clusters"),
        ({"_shards": {"total": 2, "failed": 1, "failures": [{"reason": {"reason": "gone"}}]}}, "1 of 2 shards.*gone"),
        ({"hits": {"total": {"value": 9}, "hits": [{"_source": {"n": 1}, "sort": [0]}]}}, "9 documents match.*gave 3"),
    ],
)
def test_a_partial_answer_is_an_error(fake, faked, change, message):
    faked.seed(THREE)
    once(fake, "_search", lambda body, proceed: (200, proceed(body)[1] | change))
    with pytest.raises(OutsideError, match=message):
        faked.read()
    assert not fake.pits


@pytest.mark.parametrize(
    ("login", "header"), [({"user": "me", "password": "pé"}, "Basic bWU6cMOp"), ({"api_key": "a2V5"}, "ApiKey a2V5")]
)
def test_logging_in(fake, faked, login, header):
    faked.connection.update(login)
    fake.authorization = header
    assert faked.load(THREE, "append").rows_written == 3
    fake.authorization = "something else"
    done = faked.job.command("test")
    assert done.returncode == 1
    assert done.stderr.endswith("refused the user name, password or API key\n")


def test_certificates_are_verified(faked, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with closing(FakeElasticsearch(tls=tls)) as server:
        faked.connection["url"] = server.url
        with pytest.raises(OutsideError, match="certificate is not trusted"):
            faked.load(THREE, "append")
        faked.connection["ca_file"] = certificate
        assert faked.load(THREE, "append").rows_written == 3


@pytest.mark.parametrize("hides_vectors", [False, True])
def test_vectors_are_read(fake, faked, hides_vectors):
    faked.load([{"n": 1, "v": [0.5, 1.5]}], "append")
    (index,) = fake.indexes.values()
    index.mappings["properties"]["v"] = {"type": "dense_vector", "dims": 2}
    fake.hides_vectors = hides_vectors
    assert faked.read().rows() == [(1, "[0.5,1.5]")]


def test_an_index_in_the_url_is_named_as_the_cause(fake, faked):
    fake.intercept = lambda method, path, body, proceed: (400, {"error": f"no handler found for uri [{path}]"})
    faked.connection["url"] = f"{fake.url}/orders"
    with pytest.raises(OutsideError, match=r"If /orders is an index.*--table"):
        faked.load(THREE, "append")


def test_replace_sets_no_replicas_on_serverless(fake, faked):
    refusal = 400, {"error": "Settings [index.number_of_replicas] are not available when running in serverless mode"}
    fake.intercept = lambda method, path, body, proceed: refusal if b"number_of_replicas" in body else proceed(body)
    faked.load(THREE, "replace")
    assert faked.rows() == THREE


def test_append_joins_an_index_that_another_run_has_just_made(fake, faked):
    def intercept(method, path, body, proceed):
        if (method, path) == ("PUT", f"/{faked.table}"):
            proceed(body)
        return proceed(body)

    fake.intercept = intercept
    faked.load(THREE, "append")
    assert faked.rows() == THREE


def test_a_staging_name_matches_no_built_in_template():
    assert "-" not in loading.staging_name("logs")
