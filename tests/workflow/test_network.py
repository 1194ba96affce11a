"""The actions that reach a server, each against a real one on loopback."""

import asyncio
import base64
import email.policy
import getpass
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import asyncssh
import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from brewery.errors import JobErrors

AWKWARD = "a \"b\" 'c' & $(d)/#\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def server_tls(flow, name):
    """With a certificate from a new authority, whose own is in ca.pem."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(flow.path / "ca.pem")
    return tls


@pytest.fixture
def web(flow, monkeypatch, request):
    """It answers with the status that starts the path. Given a name for its certificate, it speaks TLS."""
    name = getattr(request, "param", None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            requests.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body))
            self.send_response(int(self.path[1:4]))
            self.send_header("Location", "/200")
            self.send_header("Content-Length", "90" if self.path.endswith("/cut") else "9")
            self.end_headers()
            self.wfile.write(b'{"id": 7}')

        do_GET = do_PUT = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if name:
            server.socket = server_tls(flow, name).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield SimpleNamespace(url=f"{'https' if name else 'http'}://127.0.0.1:{server.server_port}", requests=requests)
        server.shutdown()


@pytest.mark.parametrize(
    "params",
    [
        {"body": {"text": "{{ param:x }}", "n": 1}, "headers": {"X-Tap": "open"}},
        {"body": '{"text": "{{ param:x }}", "n": 1}', "headers": '{"X-Tap": "open"}'},
        {"body": '{"text": {{ param:x }}, "n": 1}', "headers": {"x-tap": "open"}},
    ],
)
def test_webhook(flow, web, params):
    step = flow.act("webhook", {"url": web.url + "/200?q={{ param:x }}", "method": "put", **params}, x=AWKWARD)
    (request,) = web.requests
    assert step.result == {"status": 200, "output": '{"id": 7}'}
    assert (request.method, request.path) == ("PUT", "/200?q=a%20%22b%22%20%27c%27%20%26%20%24%28d%29%2F%23%0A")
    assert (request.headers["X-Tap"], request.headers["Content-Type"]) == ("open", "application/json")
    assert json.loads(request.body) == {"text": AWKWARD, "n": 1}


@pytest.mark.parametrize("status", [301, 302, 307, 404, 500])
def test_a_webhook_fails_on_an_error_or_a_redirect(flow, web, status):
    step = flow.act("webhook", {"url": f"{web.url}/{status}/private"})
    assert f"answered with {status}" in step.error
    assert "private" not in step.error
    assert len(web.requests) == 1


def test_half_an_answer_is_no_result(flow, web):
    assert "ended before the whole answer" in flow.act("webhook", {"url": f"{web.url}/200/cut"}).error


def test_a_login_in_the_url_becomes_a_header(flow, web):
    url = web.url.replace("//", "//tap:{{ param:x }}@") + "/200"
    assert flow.act("webhook", {"url": url}, x="p/a:s@ś?").state == "succeeded"
    assert web.requests[0].headers["Authorization"] == f"Basic {base64.b64encode('tap:p/a:s@ś?'.encode()).decode()}"


def test_a_header_travels_as_utf_8(flow, web):
    flow.act("webhook", {"url": f"{web.url}/200", "headers": {"Title": "Žatec é"}})
    assert web.requests[0].headers["Title"].encode("latin-1").decode() == "Žatec é"


@pytest.mark.parametrize("url", ["http://{{ param:host }}.localhost/", "http://127.0.0.1:{{ param:port }}/200"])
def test_an_address_cannot_turn_into_another(flow, web, url):
    host, port = web.url.removeprefix("http://"), int(web.url.rpartition(":")[2])
    with pytest.raises(JobErrors, match="not a valid address"):
        flow.act("webhook", {"url": url}, host=f"{host}/200/", port=port + 65536)
    assert not web.requests


@pytest.mark.parametrize("url", ["{{ param:url }}{{ param:path }}", "http://{{ param:host }}{{ param:path }}"])
def test_an_address_from_several_values(flow, web, url):
    flow.act("webhook", {"url": url}, url=web.url, host=web.url.removeprefix("http://"), path="/200/a b")
    assert web.requests[0].path == "/200/a%20b"


@pytest.mark.parametrize(
    ("web", "ca_file", "is_sent"),
    [("127.0.0.1", "ca.pem", True), ("127.0.0.1", "absent.pem", False), ("other.example", "ca.pem", False)],
    indirect=["web"],
)
def test_a_webhook_verifies_the_certificate(flow, web, monkeypatch, ca_file, is_sent):
    monkeypatch.setenv("SSL_CERT_FILE", str(flow.path / ca_file))
    step = flow.act("webhook", {"url": f"{web.url}/200"})
    assert len(web.requests) == is_sent
    assert step.state == "succeeded" if is_sent else "is not trusted" in step.error


@pytest.mark.parametrize("action", ["webhook", "email", "ssh"])
def test_a_silent_server_times_out(flow, monkeypatch, action):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host, port = silent.getsockname()
        params = {
            "webhook": {"url": f"http://{host}:{port}/"},
            "email": {"to": "cellar@example.com", "smtp_host": host, "smtp_port": port},
            "ssh": {
                "host": host,
                "port": port,
                "username": "u",
                "password": "p4ss",
                "command": "true",
                "known_hosts": "absent",
            },
        }
        assert "timed out" in flow.act(action, {**params[action], "timeout": "100ms"}).error


@pytest.fixture
def smtp(flow, request, monkeypatch):
    """Given a name for its certificate, it offers STARTTLS; after `smtps:`, it speaks TLS from the start."""
    is_implicit, _, name = (getattr(request, "param", None) or "").rpartition(":")
    tls = server_tls(flow, name or "unused")
    seen = SimpleNamespace(mails=[], logins=[], farewell="221 Bye")

    class Handler:
        async def handle_RCPT(self, server, session, envelope, address, options):
            if address.startswith("nobody"):
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_QUIT(self, server, session, envelope):
            return seen.farewell

        async def handle_DATA(self, server, session, envelope):
            seen.mails.append(envelope)
            return "250 OK"

    def log_in(server, session, envelope, mechanism, login):
        seen.logins.append(login.password)
        return AuthResult(success=login.password == b"p4ss", handled=False)

    options = {"authenticator": log_in, "auth_require_tls": False}
    options["ssl_context" if is_implicit else "tls_context"] = tls if name else None
    server = Controller(Handler(), "127.0.0.1", free_port(), server_hostname="localhost", **options)
    server.start()
    if is_implicit:
        monkeypatch.setattr("brewery.workflow.actions.mail._IMPLICIT_TLS_PORT", server.port)
    seen.params = {"to": "cellar@example.com", "smtp_host": "127.0.0.1", "smtp_port": server.port}
    yield seen
    server.stop()


@pytest.mark.parametrize(
    ("subject", "body"),
    [
        ("Done\nBcc: other@example.com", "Žatec"),
        ("=?utf-8?q?Done=0ABcc:_other@example.com?= " * 3, "From the cellar:\n.\nFrom the tap"),
        ("Žatec " * 30, "hops " * 500),
        ("x" * 2000, "y" * 2000),
    ],
    ids=["line break", "encoded word", "long", "one long word"],
)
def test_email(flow, smtp, subject, body):
    flow.act("email", {**smtp.params, "subject": "{{ param:x }}", "body": body}, x=subject)
    (mail,) = smtp.mails
    message = email.message_from_bytes(mail.content, policy=email.policy.default)
    assert mail.rcpt_tos == ["cellar@example.com"]
    assert mail.content.isascii()
    assert (message["Subject"], message["Bcc"]) == (" ".join(subject.split()), None)
    assert message.get_content().splitlines() == body.splitlines()


def test_a_mail_that_was_taken_is_sent_however_the_server_parts(flow, smtp):
    smtp.farewell = "421 Closing"
    assert (flow.act("email", smtp.params).state, len(smtp.mails)) == ("succeeded", 1)


@pytest.mark.parametrize(("others", "attempts"), [([], 2), (["cellar@example.com"], 1)])
def test_a_retry_sends_nobody_the_mail_twice(flow, smtp, others, attempts):
    flow.write({"mail": {"email": {**smtp.params, "to": ["nobody@example.com", *others]}, "retry": {"max": 1}}}).run()
    assert "refused nobody@example.com (550 No such user)" in flow.steps["mail"].error
    assert (flow.steps["mail"].attempts, len(smtp.mails)) == (attempts, len(others))


@pytest.mark.parametrize("smtp", ["127.0.0.1"], indirect=True)
def test_a_wrong_mail_password(flow, smtp):
    login = {"username": "u", "password": "wr0ng", "use_tls": True, "ca_file": "ca.pem"}
    assert "answered 535 5.7.8 Authentication" in flow.act("email", {**smtp.params, **login}).error


@pytest.mark.parametrize(
    ("smtp", "ca_file", "error"),
    [
        ("127.0.0.1", "ca.pem", None),
        ("127.0.0.1", None, "is not trusted"),
        ("other.example", "ca.pem", "is not trusted"),
        (None, "ca.pem", "STARTTLS"),
        ("smtps:127.0.0.1", "ca.pem", None),
        ("smtps:other.example", "ca.pem", "is not trusted"),
    ],
    indirect=["smtp"],
)
def test_a_password_goes_only_over_verified_tls(flow, smtp, ca_file, error):
    step = flow.act("email", {**smtp.params, "username": "u", "password": "p4ss", "use_tls": True, "ca_file": ca_file})
    assert (smtp.logins, len(smtp.mails)) == (([], 0) if error else ([b"p4ss"], 1))
    assert error in step.error if error else step.state == "succeeded"


@pytest.fixture
def sshd(flow):
    if not (program := shutil.which("sshd", path=os.environ["PATH"] + ":/usr/sbin")):
        (pytest.fail if os.environ.get("BREWERY_TEST_REQUIRE_SERVERS") == "1" else pytest.skip)("sshd is not installed")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    for name in ("host", "user", "other"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", flow.path / name], check=True)
    port = free_port()
    for name in ("host", "other"):
        flow.put(f"{name}.known", f"[127.0.0.1]:{port} {flow.read(f'{name}.pub')}")
    settings = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={flow.path}/user.pub", "PidFile=none"]
    settings += ["StrictModes=no", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no"]
    command = [program, "-De", "-f", os.devnull, "-h", flow.path / "host", *(f"-o{each}" for each in settings)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert b"listening" in server.stderr.readline()
            login = {"host": "127.0.0.1", "port": port, "username": getpass.getuser()}
            yield login | {"key_path": "user", "known_hosts": "host.known"}
        finally:
            server.terminate()


def test_ssh(flow, sshd):
    step = flow.act("ssh", {**sshd, "command": "printf '<%s>' {{ param:x }} '{{ param:x }}'"}, x=AWKWARD)
    assert step.result == {"output": f"<{AWKWARD}>" * 2}


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"known_hosts": "other.known"}, "differs from the one there"),
        ({"known_hosts": "absent"}, "is not in absent"),
        ({"known_hosts": os.devnull}, "is not in"),
        ({"key_path": "other"}, "Permission denied"),
        ({"command": "exit 3"}, "exited with code 3"),
    ],
)
def test_ssh_failures(flow, sshd, params, error):
    assert error in flow.act("ssh", {**sshd, "command": f"touch {flow.path}/ran", **params}).error
    assert not (flow.path / "ran").exists()


def test_a_key_with_a_passphrase(flow, sshd):
    subprocess.run(["ssh-keygen", "-qp", "-a", "1", "-P", "", "-N", "s3same", "-f", flow.path / "user"], check=True)
    assert flow.act("ssh", {**sshd, "command": "echo in", "password": "s3same"}).result == {"output": "in"}
    assert "Incorrect passphrase" in flow.act("ssh", {**sshd, "command": "echo in", "password": "wr0ng"}).error


def test_an_ssh_time_out_ends_the_remote_processes(flow, sshd):
    command = f"flock {flow.path}/lock sleep 90 & echo started; wait"
    assert "timed out" in flow.act("ssh", {**sshd, "command": command, "timeout": 3}).error
    assert "started" in flow.log()
    assert subprocess.run(["flock", "-w", "5", flow.path / "lock", "true"]).returncode == 0


@pytest.fixture
def password_server(flow):
    """AsyncSSH's own, since OpenSSH checks passwords only against the system's accounts. It echoes the command."""
    heard = []

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            heard.append(password)
            return password == "p4ss"

    def echo(process):
        process.stdout.write(process.command)
        process.exit(0)

    async def serve():
        return await asyncssh.create_server(Server, "127.0.0.1", 0, server_host_keys=[key], process_factory=echo)

    key, loop = asyncssh.generate_private_key("ssh-ed25519"), asyncio.new_event_loop()
    server = loop.run_until_complete(serve())
    flow.put("known", f"[127.0.0.1]:{server.get_port()} {key.export_public_key().decode()}")
    key.write_private_key(flow.path / "plain")
    key.write_private_key(flow.path / "locked", "pkcs8-pem", "s3same")
    login = {"host": "127.0.0.1", "port": server.get_port(), "username": "u", "known_hosts": "known", "command": "pour"}
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield SimpleNamespace(login=login, heard=heard)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.close()


@pytest.mark.parametrize(
    ("params", "heard", "error"),
    [
        pytest.param({"password": "p4ss"}, {"p4ss"}, None, id="right"),
        pytest.param({"password": "wr0ng"}, {"wr0ng"}, "Permission denied", id="wrong"),
        pytest.param({"password": "p4ss", "known_hosts": "absent"}, set(), "is not in absent", id="unknown host"),
        pytest.param({"password": "p4ss", "key_path": "plain"}, {"p4ss"}, None, id="after a refused key"),
        pytest.param({"password": "s3same", "key_path": "locked"}, set(), "Permission denied", id="a passphrase"),
    ],
)
def test_ssh_passwords(flow, password_server, params, heard, error):
    step = flow.act("ssh", {**password_server.login, **params})
    assert set(password_server.heard) == heard
    assert error in step.error if error else step.result == {"output": "pour"}


def test_only_a_posix_shell_gets_the_watchdog(flow, password_server):
    step = flow.act("ssh", {**password_server.login, "password": "p4ss", "posix_shell": True})
    assert step.result["output"].startswith("exec ") and step.result["output"].endswith("; pour")


def test_an_error_of_several_lines_stays_text_in_mail_and_webhooks(flow, web, smtp):
    mail = {**smtp.params, "to": "ops@example.com", "subject": "{{ run:error }}", "body": "{{ run:error }}"}
    on_failure = {
        "mail": {"email": mail},
        "hook": {"webhook": {"url": f"{web.url}/200", "body": '{"text": "Failed: {{ run:error }}"}'}},
    }
    states = flow.write({"load": {"assign_param": {"name": "x", "value": 1}}}, on_failure=on_failure).run()
    error = flow.steps["load"].error
    assert "\n" in error and states == {"load": "failed", "mail": "succeeded", "hook": "succeeded"}
    assert json.loads(web.requests[0].body) == {"text": f"Failed: {error}"}
    message = email.message_from_bytes(smtp.mails[0].content, policy=email.policy.default)
    assert (message["Subject"], message.get_content().splitlines()) == (" ".join(error.split()), error.splitlines())
