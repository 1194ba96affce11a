"""How a bucket's settings are found, and kept secret. Nothing here connects to Google's or Azure's stores."""

import base64
import os
import pickle
import sys

import pytest

from brewery.errors import JobError, OutsideError
from brewery.manifest import load_job
from brewery.storage.objects.bucket import Bucket
from brewery.storage.objects.settings import parse
from brewery.wire.messages import dump, dump_for_this_host

JOB = {"access_key_id": "job", "secret_access_key": "job-secret"}
VARIABLES = {"AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": "env-secret", "AWS_SESSION_TOKEN": "env-token"}
FROM_VARIABLES = {"access_key_id": "env", "secret_access_key": "env-secret", "session_token": "env-token"}
LOOPBACK = {"endpoint": "http://127.0.0.1:9"}


@pytest.fixture(autouse=True)
def profiles(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text("[profile lake]\nregion = eu-west-1\n[profile sso]\nsso_session = work\n")
    (tmp_path / ".aws/credentials").write_text("[lake]\naws_access_key_id = file\naws_secret_access_key = 100%\n")


@pytest.mark.parametrize(
    ("declared", "variables", "options"),
    [
        (JOB, VARIABLES, JOB),
        ({}, VARIABLES, FROM_VARIABLES),
        ({"access_key_id": "env", "secret_access_key": "env-secret\n"}, VARIABLES, FROM_VARIABLES),
        ({}, {"AWS_PROFILE": "lake"}, {"access_key_id": "file", "secret_access_key": "100%", "region": "eu-west-1"}),
        (JOB | {"region": "auto"}, {"AWS_PROFILE": "lake"}, JOB | {"region": "auto"}),
        (JOB, {"AWS_ENDPOINT_URL": LOOPBACK["endpoint"]}, JOB | LOOPBACK),
        ({}, {"AWS_SKIP_SIGNATURE": "true"}, {"skip_signature": "true"}),
    ],
)
def test_the_job_comes_before_variables_and_profiles(monkeypatch, declared, variables, options):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings, key = parse("S3://sales/a/*.csv", declared)
    assert (settings.url, key, dict(settings.options)) == ("s3://sales", "a/*.csv", options)


@pytest.mark.parametrize(
    ("url", "declared", "message"),
    [
        ("s3://me:hunter2@sales/a.csv", {}, "must look like s3://BUCKET/PATH"),
        ("s3://sales/../a.csv", {}, "path cannot hold"),
        ("s3://sales/a.csv", JOB | {"access_key_id": "a\nhunter2"}, "one line of ASCII"),
        ("s3://sales/a.csv", JOB | {"endpoint": "http://me:hunter2@127.0.0.1"}, "https://HOST:PORT"),
        ("s3://sales/a.csv", {}, "the AWS profile 'sso' holds no keys"),
        ("gs://sales/a.csv", JOB, "`connection.access_key_id` does not apply to gs://"),
    ],
)
def test_refusals(monkeypatch, url, declared, message):
    monkeypatch.setenv("AWS_PROFILE", "sso")
    with pytest.raises(JobError, match=message) as raised:
        parse(url, declared)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "declared", "kind"),
    [
        ("gs://sales/a", LOOPBACK, "GCSStore"),
        ("az://sales/a", LOOPBACK | JOB | {"secret_access_key": base64.b64encode(b"key").decode()}, "AzureStore"),
    ],
)
def test_obstore_takes_the_options_of_other_providers(monkeypatch, url, declared, kind):
    pytest.importorskip("obstore")
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "token")
    client = Bucket(parse(url, declared)[0])._client()
    assert type(client).__name__ == kind and LOOPBACK["endpoint"] in client.config.values()


def test_only_a_pickle_for_this_host_holds_keys():
    bucket = Bucket(parse("s3://sales/a", JOB | LOOPBACK)[0])
    assert dict(pickle.loads(dump(bucket)).settings.options) == LOOPBACK
    assert pickle.loads(dump_for_this_host(bucket)).settings == bucket.settings


def test_keys_are_secrets(job):
    loaded = load_job(job.write(source={"connection": JOB | LOOPBACK, "extract": {"table": "s3://sales/a.csv"}}).path)
    assert loaded.secrets >= set(JOB.values()) and "job-secret" not in repr(loaded.source)


def test_variables_meant_for_another_store_do_not_spoil_a_job(job, s3, monkeypatch):
    s3.put("a.csv", "k\na\n")
    for name, value in (VARIABLES | {"AWS_ENDPOINT_URL_S3": f"{s3.connection['endpoint']}/other"}).items():
        monkeypatch.setenv(name, value)
    assert job.write(source=s3.source("a.csv")).command("run").returncode == 0
    assert job.output.read_text() == "k\na\n"


def test_without_obstore_the_extra_is_named(job, s3, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(OutsideError, match=r"pip install 'brewery-etl\[objects\]'"):
        job.write(source=s3.source("a.csv")).run()
