"""Logins, and the way from placeholders to a server. Every address here is on loopback."""

import socket
import socketserver
import struct
import sys
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
import zmq

from brewery.connectors.base import Folders
from brewery.connectors.sql import connection_model, open_database
from brewery.errors import JobError, OutsideError

SERVERS = ["postgresql", "mysql", "cratedb"]
PASSWORD = "p@ss/w#rd:é?%41"
with_accounts = pytest.mark.parametrize("table", SERVERS, indirect=True)


@pytest.fixture
def account(table):
    """The keys for a new user with a password, who may read the table but not change it."""
    store, user = table.store, table.store.table
    table.load("region,n\nEU,1\nO'Hara,2\n")
    if store.type == "cratedb":
        if not store.fake:
            pytest.skip("users are only set up in the fake")
        store.fake.login = f"{user}:{PASSWORD}"
        store.cleanup.callback(setattr, store.fake, "login", None)
    elif store.type == "postgresql":
        table.sql("CREATE USER $t PASSWORD :password; GRANT SELECT ON $t TO $t", password=PASSWORD)
        store.cleanup.callback(table.sql, "DROP OWNED BY $t; DROP USER $t")
    else:
        table.sql("CREATE USER $t@'127.0.0.1' IDENTIFIED BY :password", password=PASSWORD)
        store.cleanup.callback(table.sql, "DROP USER $t@'127.0.0.1'")
        table.sql("GRANT SELECT ON $t TO $t@'127.0.0.1'")
    url = urlsplit(store.connection["url"])
    return {
        "host": url.hostname,
        "port": url.port,
        "user": user,
        "password": PASSWORD,
        "database": url.path[1:] or "doc",
    }


@contextmanager
def serving(handle):
    """The port of a server that gives each connection to `handle`."""
    with socketserver.TCPServer(("127.0.0.1", 0), lambda request, *_: handle(request)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.parametrize(
    ("connection", "expected"),
    [
        ({}, ("127.0.0.1", 5432, None, None, None, False)),
        ({"host": "db.example", "user": "u", "password": 1234}, ("db.example", 5432, "u", "1234", None, True)),
        ({"host": "db.example", "tls": False}, ("db.example", 5432, None, None, None, False)),
        ({"url": "postgres://u:p%40@[::1]:5/d"}, ("::1", 5, "u", "p@", "d", False)),
        ({"url": "postgresql+psycopg://u@db.example/d", "password": "p"}, ("db.example", 5432, "u", "p", "d", True)),
        ({"url": "postgresql:///d?hostaddr=192.0.2.1"}, ("192.0.2.1", 5432, None, None, "d", True)),
        ({"url": "postgresql://localhost?hostaddr=192.0.2.1&user=u"}, ("localhost", 5432, "u", None, None, True)),
        ({"url": "postgresql:///d?host=/run/pg&port=6"}, ("/run/pg", 6, None, None, "d", False)),
    ],
)
def test_a_url_or_keys(tmp_path, connection, expected):
    assert connection_model("postgres").model_validate(connection).login(Folders(tmp_path))[:6] == expected


@pytest.mark.parametrize("url", ["postgresql://localhost?host=db.example", "mysql://localhost:1/d?port=2"])
def test_a_url_that_names_two_servers(url):
    with pytest.raises(ValueError, match="disagree"):
        connection_model(url.partition(":")[0]).model_validate({"url": url})


@pytest.mark.parametrize(
    ("type", "connection", "message"),
    [
        ("postgresql", {"url": "mysql://u:hunter2@h/d"}, "must be like postgresql://"),
        ("postgresql", {"url": "postgresql://u:hunter2/x@h/d"}, "%2F"),
        ("postgresql", {"url": "postgresql://u:12/hunter2@h/d"}, "%2F"),
        ("postgresql", {"url": "postgresql://h", "host": "g"}, "disagree"),
        ("postgresql", {"host": "127.0.0.1:5432"}, "see `port`"),
        ("postgresql", {"ca_file": "absent.pem"}, "no such file"),
        ("mysql", {"password": "hunter2"}, "`database` is needed"),
        ("mysql", {"url": "mysql://h/d?ssl-mode=REQUIRED"}, "not supported"),
        ("cratedb", {"url": "http://h", "tls": True}, "disagree"),
        ("oracle", {}, "not a type"),
    ],
)
def test_faulty_connections(tmp_path, type, connection, message):
    with pytest.raises(JobError, match=message) as failure:
        open_database(type, connection, Folders(tmp_path))
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(("type", "module"), [("postgres", "psycopg"), ("mariadb", "pymysql")])
def test_a_missing_driver_names_its_extra(tmp_path, monkeypatch, type, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(OutsideError, match=r"brewery-etl\[(postgresql|mysql)\]"):
        open_database(type, {"database": "d"}, Folders(tmp_path))


@pytest.mark.parametrize("type", SERVERS)
@pytest.mark.parametrize("listens", [False, True], ids=["refusing", "silent"])
def test_an_unreachable_server_is_one_line(tmp_path, type, listens):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listens:
            own.listen()
        port = own.getsockname()[1]
        with pytest.raises(OutsideError, match=f"127.0.0.1:{port}: .*(refused|time)") as failure:
            open_database(type, {"port": port, "database": "d", "timeout": 0.2}, Folders(tmp_path))
    assert "\n" not in failure.value.message


@with_accounts
@pytest.mark.parametrize("role", ["source", "destination"])
def test_the_test_command_finds_a_wrong_password(table, account, role):
    declared = getattr(table.store, role)() | {"connection": account | {"password": "hunter2"}}
    done = table.job.write("a\n1\n", **{role: declared}).command("test")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "cannot connect" in done.stderr and "password" in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize("table", ["postgresql", "mysql"], indirect=True)
def test_the_test_command_finds_a_missing_privilege(table, account):
    table.job.write("n\n1\n", destination=table.store.destination(mode="replace"))
    assert table.job.command("test").returncode == 0
    done = table.job.write("n\n1\n", destination=table.store.destination() | {"connection": account}).command("test")
    assert (done.returncode, "INSERT" in done.stderr, len(table.rows())) == (1, True, 2)
    for name in ("absent", "absent.absent"):
        table.job.write(destination=table.store.destination(table=name) | {"connection": account})
        assert table.job.command("test", "--only-destinations").returncode == 1


@with_accounts
@pytest.mark.parametrize("form", ["url", "keys"])
def test_placeholders_from_every_place(table, account, monkeypatch, form):
    job, store = table.job, table.store
    url = f"{store.type}://${{ENV:DB_USER}}:${{SECRET:db.password}}@{{{{ env:DB_HOST }}}}:${{ENV:DB_PORT}}"
    keys = {"host": "{{ env:DB_HOST }}", "port": "${ENV:DB_PORT}", "user": "${ENV:DB_USER}"}
    connection = {"url": url} if form == "url" else keys | {"password": "${SECRET:db.password}"}
    query = f"SELECT n FROM {store.table} WHERE region = '{{{{ param:region }}}}' LIMIT {{{{ param:limit }}}}"
    source = {"type": store.type, "connection": connection | {"database": account["database"]}}
    job.write(source=source | {"extract": {"query": query}})
    files = {
        ".env": f"export DB_PORT={account['port']}\n",
        "../.env": f"DB_PORT=0\nDB_USER='{account['user']}'\n",
        "../.hydra/secrets": "DB_PASSWORD=outdated\n",
        "../.hydra/secrets.prod": f"DB_PASSWORD='{PASSWORD}'\n",
        "../parameters.yaml": "parameters: {region: EU, limit: 5}\n",
        "../environments/prod.yaml": "region: O'Hara\n",
    }
    for name, text in files.items():
        (job.path / name).parent.mkdir(exist_ok=True)
        (job.path / name).write_text(text)
    monkeypatch.setenv("DB_HOST", account["host"])
    monkeypatch.setenv("DB_USER", "the files beat the shell")

    for flags, expected in [([], "n\n2\n"), (["-P", "region=EU"], "n\n1\n"), (["-P", "region=' OR ''='"], "n\n")]:
        done = job.command("run", "--env", "prod", *flags)
        assert (done.returncode, job.output.read_text()) == (0, expected), done.stderr
    done = job.command("run")
    assert done.returncode == 1 and "password" in done.stderr and "outdated" not in done.stderr


@pytest.mark.parametrize("table", ["postgresql"], indirect=True)
def test_a_secret_that_a_server_echoes_is_masked(table, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    with pytest.raises(OutsideError, match=r'integer: "\*\*\*"'):
        table.read("SELECT '${SECRET:token}'::int")


@with_accounts
def test_no_secret_is_sent_to_brewers(table, account, monkeypatch):
    if table.store.type != "cratedb":
        table.sql("GRANT INSERT ON $t TO $t" + "@'127.0.0.1'" * (table.store.type == "mysql"))
    sent, send = [], zmq.Socket.send
    monkeypatch.setattr(
        zmq.Socket, "send", lambda self, data, *a, **k: sent.append(bytes(data)) or send(self, data, *a, **k)
    )
    login = {"connection": account}
    table.job.write(source=table.store.source() | login, destination=table.store.destination() | login).run()
    assert b"O'Hara" in b"".join(sent) and PASSWORD.encode() not in b"".join(sent)


def message(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body


def test_postgresql_refuses_cratedb(tmp_path):
    def greet_like_cratedb(client):
        while len(client.recv(4096)) == 8:  # A request to encrypt.
            client.sendall(b"N")
        settings = (b"crate_version\x006.0.0\0", b"server_version\x0014.0\0", b"client_encoding\0UTF8\0")
        client.sendall(
            message(b"R", bytes(4)) + b"".join(message(b"S", each) for each in settings) + message(b"Z", b"I")
        )
        client.recv(4096)

    with serving(greet_like_cratedb) as port, pytest.raises(JobError, match="type: cratedb"):
        open_database("postgresql", {"port": port, "user": "crate"}, Folders(tmp_path))


def test_a_mysql_login_that_needs_another_package_names_it(tmp_path, monkeypatch):
    def connect(**options):
        raise RuntimeError("'pynacl' package is required for ed25519_password auth method")

    monkeypatch.setattr("pymysql.connect", connect)
    with pytest.raises(OutsideError, match="cannot connect: 'pynacl' package is required"):
        open_database("mysql", {"database": "d"}, Folders(tmp_path))
