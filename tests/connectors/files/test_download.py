"""Downloads from a real HTTP server on the loopback address, which gives scripted replies."""

import gzip
import http.server
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from brewery.connectors.base import Folders
from brewery.connectors.files.paths import find_inputs, public_name
from brewery.errors import DataError, JobError, OutsideError
from brewery.storage import download

BODY = b"a,b\n1,2\n"


def reply(status=200, body=BODY, **headers):
    headers = {"Content_Length": len(body), **headers}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items() if value is not None]
    return f"HTTP/1.1 {status} secret\r\n{''.join(lines)}\r\n".encode() + body


SHORT = reply(body=BODY * 3, Content_Length=99)
SILENCE = None


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "PAUSES_S", (0, 0))
    servers = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            script = self.server.replies
            answer = script[min(len(self.server.seen), len(script) - 1)]
            self.server.seen.append((self.path, self.headers["Authorization"]))
            self.server.headers = self.headers
            self.rfile.read() if answer is SILENCE else self.wfile.write(answer)

    def start(*replies):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.replies, server.seen, server.host = replies, [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def fetch(server, path="a.csv"):
    [found] = fetch_pages(server, None, path)
    return found


def fetch_pages(server, pages, path="a.csv"):
    return find_inputs(f"http://me:secret@{server.host}/{path}?key=secret", Folders(Path()), None, pages)


@pytest.mark.parametrize(
    ("path", "replies"),
    [
        ("a.csv", [reply()]),
        ("März 1.csv", [reply()]),
        ("a.csv", [reply(503), SHORT, reply()]),
        ("a.csv", [reply(body=b"8\r\n" + BODY + b"\r\n0\r\n\r\n", Content_Length=None, Transfer_Encoding="chunked")]),
        ("a.csv.gz", [reply(body=gzip.compress(BODY, mtime=0))]),
        ("a.csv", [reply(body=gzip.compress(BODY, mtime=0), Content_Encoding="gzip")]),
    ],
)
def test_downloads(serve, path, replies):
    server = serve(*replies)
    found = fetch(server, path)
    assert (found.label, found.suffix) == (f"http://{server.host}/{path}", ".csv")
    assert found.head(99) == found.stream().read() == BODY
    assert found.version is None
    assert server.seen[-1][0].endswith("?key=secret")
    found.close()


@pytest.mark.parametrize(
    ("answer", "words", "attempts"),
    [
        (reply(404), "answered 404 Not Found", 1),
        (reply(206), "answered 206", 1),
        (reply(503), "answered 503", 3),
        (reply(429, Retry_After=121), "429 Too Many Requests, and asks for a wait of over 120 seconds", 1),
        (reply(503, Retry_After="9" * 5000), "asks for a wait", 1),
        (SHORT, "before the whole file", 3),
        (reply(body=b"8\r\n" + BODY + b"\r\n", Content_Length=None, Transfer_Encoding="chunked"), "whole file", 3),
        (b"", "whole file", 3),
    ],
)
def test_failures_name_no_secret(serve, answer, words, attempts):
    server = serve(answer)
    with pytest.raises(OutsideError, match=words) as caught:
        fetch(server)
    assert "secret" not in str(caught.value)
    assert len(server.seen) == attempts


@pytest.mark.parametrize(
    ("headers", "pause_s"),
    [
        ({"Retry_After": 120}, 120),
        ({"Retry_After": "Thu, 01 Jan 1970 00:01:00 GMT"}, 50),
        ({"Retry_After": "Thu Jan  1 00:01:00 1970"}, 50),
        ({"Retry_After": "Fri, 01 Jan 2021 00:00:09 GMT", "Date": "Fri, 01 Jan 2021 00:00:02 GMT"}, 7),
        ({"Retry_After": "Thu, 01 Jan 1970 00:00:01 GMT"}, 0),
        ({"Retry_After": "soon"}, 0),
        ({"Retry_After": -5}, 0),
    ],
)
def test_waits_as_long_as_the_server_asks(serve, monkeypatch, headers, pause_s):
    pauses_s = []
    monkeypatch.setattr(download, "time", SimpleNamespace(time=lambda: 10))
    monkeypatch.setattr(download, "sleep", pauses_s.append)
    assert fetch(serve(reply(429, **headers), reply())).head(99) == BODY
    assert pauses_s == [pause_s]


def test_gives_up_on_a_silent_server(serve, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_S", 0.05)
    with pytest.raises(OutsideError, match="silent"):
        fetch(serve(SILENCE))


def test_redirects_lead_only_to_the_web(serve):
    with pytest.raises(OutsideError, match="answered 302"):
        fetch(serve(reply(302, Location=f"ftp://{serve().host}/a.csv")))


def test_redirects_end(serve):
    server = serve(reply(302, Location="/again"))
    with pytest.raises(OutsideError, match="answered 302"):
        fetch(server)
    assert len(server.seen) == 11


def test_a_proxy_is_used_unless_the_host_is_exempt(serve, monkeypatch):
    origin, proxy = serve(reply()), serve(reply())
    monkeypatch.setenv("http_proxy", f"you:pass@{proxy.host}")
    monkeypatch.setenv("no_proxy", "example.invalid")
    assert fetch(origin).head(99) == BODY
    assert (origin.seen, proxy.seen) == ([], [(f"http://{origin.host}/a.csv?key=secret", "Basic bWU6c2VjcmV0")])
    assert proxy.headers["Proxy-Authorization"] == "Basic eW91OnBhc3M="
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert fetch(origin).head(99) == BODY
    assert (len(origin.seen), len(proxy.seen)) == (1, 1)


def test_odd_headers_put_no_url_in_the_log(serve, caplog):
    assert fetch(serve(b"HTTP/1.1 200 OK\r\nno colon\r\n\r\n" + BODY)).head(99) == BODY
    assert "secret" not in caplog.text


def test_credentials_stay_with_their_server(serve):
    other = serve(reply())
    first = serve(reply(302, Location="/b.csv"), reply(302, Location=f"http://{other.host}/c.csv"))
    assert fetch(first).head(99) == BODY
    assert [token for _, token in first.seen] == ["Basic bWU6c2VjcmV0"] * 2
    assert other.seen == [("/c.csv", None)]


@pytest.mark.parametrize("url", ["http://", "http://[host/a?secret", "http://me:secret/x@127.0.0.1/a"])
def test_invalid_urls(url):
    with pytest.raises(JobError, match="not valid") as caught:
        find_inputs(url, Folders(Path()), None)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@host:8/a.csv?k=1#x", "https://host:8/a.csv"),
        ("https://me:p/s?s#@host/a.csv", "https://host/a.csv"),
        ("https://host:8/@scope/a.csv", "https://host:8/@scope/a.csv"),
        ("https://host/a.csv?mail=a@b&k=1", "https://host/a.csv"),
        ("https://host?mail=a@b&k=1", "https://host"),
        ("a?.csv", "a?.csv"),
    ],
)
def test_public_name(url, shown):
    assert public_name(url) == shown


@pytest.mark.parametrize("path", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize(
    "answer",
    [
        reply(body=b"\xef\xbb\xbf\n <!DOCTYPE html>\n<p>Sign in", Content_Type="text/csv"),
        reply(body=b'<?xml version="1.0"?>\n<!-- a\nb -->\n<HTML lang="en">'),
        reply(body=b"Please <a href=/login>sign in</a>", Content_Type="text/html; charset=utf-8"),
        reply(body=gzip.compress(b"<html>", mtime=0), Content_Encoding="gzip"),
    ],
)
def test_a_web_page_is_not_data(serve, path, answer):
    with pytest.raises(DataError, match="an HTML page"):
        fetch(serve(answer), path)


@pytest.mark.parametrize("body", [b"a,b\n<b>1</b>,2\n", b'[{"a": "<html>"}]', b"<34>Oct 11 22:14:15 host up\n"])
def test_data_that_the_server_calls_html_is_read(serve, body):
    assert fetch(serve(reply(body=body, Content_Type="text/html"))).head(99) == body


@pytest.mark.parametrize(
    "link", ['<?page=2>; rel="next"', '</z>; rel=last, <?page=2>; title="a, b"; REL="prefetch next"']
)
def test_pages_are_never_left_out_unasked(serve, link):
    first = reply(Link=link)
    with pytest.raises(JobError, match=r"extract\.pages"):
        fetch(serve(first))
    assert len(fetch_pages(serve(first), "one")) == 1

    server = serve(first, reply(body=b"a,b\n3,4\n", Link='<?page=1>; rel="prev"; title="; rel=next"'))
    pages = fetch_pages(server, "all")
    assert [(page.head(99), page.suffix) for page in pages] == [(BODY, ".csv"), (b"a,b\n3,4\n", ".csv")]
    assert server.seen[1] == ("/a.csv?page=2", "Basic bWU6c2VjcmV0")


def test_pages_neither_loop_nor_leave_the_web_nor_pass_on_a_login(serve):
    for link, words in [("?page=2", "read already"), ("file:a.csv", "not at an https address")]:
        with pytest.raises(DataError, match=words):
            fetch_pages(serve(reply(Link=f"<{link}>; rel=next")), "all")
    other = serve(reply())
    fetch_pages(serve(reply(Link=f"<http://{other.host}/b.csv>; rel=next")), "all")
    assert other.seen == [("/b.csv", None)]


def test_a_job_reads_all_pages(serve, job):
    server = serve(reply(Link="<?page=2>; rel=next"), reply(body=b"b,a\n4,3\n"))
    job.write(source={"extract": {"table": f"http://{server.host}/a.csv", "pages": "all"}})
    assert job.result() == "a,b\n1,2\n3,4\n"
