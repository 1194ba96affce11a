"""What depends on how a server is set up, such as TLS. These tests start PostgreSQL and MariaDB on loopback."""

import glob
import os
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import trustme

from brewery.connectors.base import Folders
from brewery.connectors.sql import open_database
from brewery.errors import DataError, OutsideError
from tests.connectors.sql.fake_cratedb import FakeCratedb

PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *glob.glob("/usr/lib/postgresql/*/bin")])
AUTHORITY = trustme.CA()
CERTIFICATE = AUTHORITY.issue_cert("127.0.0.1")
PACKET_BYTES = 1 << 20
PROTOCOLS = {
    "postgresql": "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
    "mysql": "SHOW STATUS LIKE 'Ssl_version'",
}


def program(name):
    if not (found := shutil.which(name, path=PATH)):
        (pytest.fail if os.environ.get("BREWERY_TEST_REQUIRE_SERVERS") else pytest.skip)(f"{name} is not installed")
    return found


def postgresql(folder, port, as_user):
    setup = [program("initdb"), "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
    subprocess.run(setup, check=True, **as_user)
    options = f"-D data -h 127.0.0.1 -p {port} -F -l --unix_socket_directories="
    keys = [f"--ssl_{kind}_file={folder}/server.pem" for kind in ("cert", "key")]
    return [program("postgres"), *options.split(), *keys], "postgres", signal.SIGQUIT


def mysql(folder, port, as_user):
    subprocess.run(["mkdir", "-p", "data/test"], check=True, **as_user)
    options = f"""--no-defaults --bind-address=127.0.0.1 --port={port} --skip-grant-tables --innodb-log-file-size=8M
        --max-allowed-packet={PACKET_BYTES}"""
    paths = {"datadir": "data", "socket": "socket", "ssl-cert": "server.pem", "ssl-key": "server.pem"}
    files = [f"--{option}={folder / name}" for option, name in paths.items()]
    return [program("mariadbd"), *options.split(), *files], "test", signal.SIGKILL


@contextmanager
def own_server(prepare):
    """The `connection` for a server with a certificate for 127.0.0.1."""
    # PostgreSQL refuses to run as root, and no other user can enter pytest's folders.
    with tempfile.TemporaryDirectory() as name, socket.socket() as reserved:
        folder, user = Path(name), "nobody" if os.geteuid() == 0 else None
        AUTHORITY.cert_pem.write_to_path(folder / "ca.pem")
        CERTIFICATE.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        for path in (folder, folder / "server.pem"):
            path.chmod(0o700)
            shutil.chown(path, user or os.geteuid())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port, as_user = reserved.getsockname()[1], {"cwd": folder, "user": user}
        command, database, stop = prepare(folder, port, as_user)
        connection = {"port": port, "user": "test", "database": database, "ca_file": str(folder / "ca.pem")}
        with subprocess.Popen(command, **as_user) as server:
            try:
                wait_for(server, prepare.__name__, connection)
                yield connection
            finally:
                server.send_signal(stop)


def wait_for(server, type, connection):
    deadline = time.monotonic() + 60
    while True:
        try:
            return open_database(type, connection, Folders(Path())).close()
        except OutsideError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@pytest.fixture(scope="module")
def postgresql_server():
    with own_server(postgresql) as connection:
        yield connection


@pytest.fixture(scope="module")
def mysql_server():
    with own_server(mysql) as connection:
        yield connection


@pytest.fixture
def cratedb_server(tmp_path):
    """A fake."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CERTIFICATE.configure_cert(context)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    with FakeCratedb(tls_context=context) as fake:
        yield {"port": int(fake.url.rpartition(":")[2]), "ca_file": str(tmp_path / "ca.pem")}


def round_trip(job, type, connection, table, csv):
    declared = {"type": type, "connection": connection}
    job.write(csv, destination=declared | {"load": {"table": table}}).run()
    return job.write(source=declared | {"extract": {"table": table}}).result()


@pytest.mark.parametrize("type", ["postgresql", "mysql", "cratedb"])
def test_only_a_trusted_server_is_used(request, job, monkeypatch, type):
    """The cases share a test so that they share a server, however tests are spread over processes."""
    connection = request.getfixturevalue(f"{type}_server")
    csv = "a\n" + "".join(f"row {n}\n" for n in range(20_000))
    assert sorted(round_trip(job, type, connection, "secure", csv).splitlines()) == sorted(csv.splitlines())

    trustme.CA().cert_pem.write_to_path(job.path / "other.pem")
    (job.path / "empty.pem").write_text("no certificate")
    by_system = connection | {"ca_file": None, "tls": True}
    for refused, message in [
        (connection | {"ca_file": "other.pem"}, r"certificate verify failed.*\n.*ca_file"),
        (by_system, r"certificate verify failed.*\n.*ca_file"),
        (connection | {"host": "localhost"}, r"localhost.*\n.*a name that the certificate holds"),
        (connection | {"ca_file": "empty.pem"}, r"no certificate"),
    ]:
        with pytest.raises(OutsideError, match=message):
            open_database(type, refused, Folders(job.path))

    monkeypatch.setenv("SSL_CERT_FILE", connection["ca_file"])
    with open_database(type, by_system, Folders(job.path)) as database:
        if type in PROTOCOLS:  # The fake speaks nothing else.
            assert database.run(PROTOCOLS[type]).rows[0][-1].startswith("TLS")


@pytest.mark.parametrize("table", ["postgresql", "mysql"], indirect=True)
def test_tls_never_falls_back_to_plain_text(table):
    with pytest.raises(OutsideError, match=r"SSL|certificate"):
        open_database(table.store.type, table.store.connection | {"tls": True}, Folders(table.job.path))


def test_mysql_rows_up_to_the_size_of_a_packet(job, mysql_server):
    short_rows = "y\n" * 1000
    csv = f"a\n{short_rows}{'x' * (PACKET_BYTES - 100)}\n{short_rows}"
    assert round_trip(job, "mysql", mysql_server, "fits", csv) == csv
    with pytest.raises(OutsideError, match=r"rows 2 to 2 .*\n.*max_allowed_packet"):
        round_trip(job, "mysql", mysql_server, "exceeds", f"a\ny\n{'x' * PACKET_BYTES * 8}\ny\n")


def test_mysql_defaults_hide_nothing(job, mysql_server):
    with open_database("mysql", mysql_server, Folders(job.path)) as database:
        database.run("SET GLOBAL sql_select_limit = 1, GLOBAL sql_notes = 0; CREATE TABLE noted (a tinytext)")
    assert round_trip(job, "mysql", mysql_server, "limited", "a\nx\ny\n") == "a\nx\ny\n"
    with pytest.raises(DataError, match="would be changed"):
        round_trip(job, "mysql", mysql_server, "noted", f'a\n"{"x" * 255} "\n')
