"""The connection to MongoDB, and its failures in plain words."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qs, unquote

from pydantic import AliasChoices, Field, model_validator

from brewery.cancellation import STOP_S, detached, interruptible
from brewery.connectors.base import Folders
from brewery.connectors.hosts import is_local
from brewery.declarations.model import Model
from brewery.errors import BreweryError, JobError, OutsideError, Place

if TYPE_CHECKING:
    from pymongo import MongoClient
    from pymongo.database import Database

    Db = Database[Any]

_CONNECT_S = 5.0
_ELECTION_S = 30.0
"""The wait for a replica set to choose a new primary, which takes about 12 seconds."""
_WRONG_LOGIN = 18


class MongoConnection(Model):
    uri: str | None = Field(
        None, validation_alias=AliasChoices("uri", "url"), repr=False, description="In place of `host` and `port`."
    )
    host: str = "localhost"
    port: int = Field(27017, ge=1, le=65535)
    username: str | None = Field(None, validation_alias=AliasChoices("username", "user"))
    password: str | None = Field(None, repr=False)
    auth_source: str | None = Field(None, description="The database that holds the user; by default `admin`.")
    database: str | None = Field(None, description="Required, unless `uri` names it.")
    collection: str | None = Field(None, description="Accepted for Hydra's sake, if the job reads or loads that one.")
    tls: bool | None = Field(None, description="Whether to encrypt and verify. By default, for any other machine.")
    ca_file: str | None = Field(None, description="The certificates to trust, in place of the system's.")
    timeout: float = Field(600, gt=0, description="The longest wait for an answer, in seconds.")

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if self.uri and self.model_fields_set & {"host", "port"}:
            raise ValueError("give either `uri`, or `host` and `port`")
        if self.uri and not self.uri.startswith(("mongodb://", "mongodb+srv://")):
            raise ValueError("`uri` must start with mongodb:// or mongodb+srv://")
        if not (self.uri or self.database):
            raise ValueError("`database` is required")
        return self

    def require_collection(self, name: str, key: str) -> None:
        if self.collection not in (None, name):
            raise ValueError(f"`connection.collection` and `{key}` name different collections")

    def connect(self, folders: Folders, label: str) -> Db:
        """Log in. The caller closes `client`."""
        try:
            import pymongo
        except ImportError:
            raise OutsideError("MongoDB needs pymongo", hint="Run: pip install 'brewery-etl[mongodb]'") from None

        in_uri = {name.lower(): given[-1] for name, given in parse_qs((self.uri or "").partition("?")[2]).items()}
        waits_s = {
            "serverSelectionTimeoutMS": min(_ELECTION_S, self.timeout),
            "connectTimeoutMS": min(_CONNECT_S, self.timeout),
            "socketTimeoutMS": self.timeout,
        }
        # A wrong address is told sooner than an election could end, unless `uri` asks for waits of its own.
        first_wait_s = None if any(name.endswith("timeoutms") for name in in_uri) else min(_CONNECT_S, self.timeout)
        options: dict[str, Any] = {
            **{name: int(wait_s * 1000) for name, wait_s in waits_s.items() if name.lower() not in in_uri},
            "tz_aware": False,  # These two override `uri`, which must not change what is read.
            "uuidRepresentation": "unspecified",
            "datetime_conversion": "DATETIME_AUTO",  # A stored date may lie outside Python's years.
            "appname": f"{in_uri.get('appname', 'brewery')[:24]}-{os.urandom(8).hex()}",  # `_stop` goes by this.
            "port": None if self.uri else self.port,
            "username": self.username,
            "password": self.password,
            "authSource": self.auth_source,
            "tls": self._uses_tls(in_uri),
            "tlsCAFile": self.ca_file and str(folders.resolve(self.ca_file)),
        }
        try:
            client: pymongo.MongoClient[Any] = pymongo.MongoClient(
                self.uri or self.host, **{name: value for name, value in options.items() if value is not None}
            )
        except OSError as error:
            raise JobError(f"cannot read a certificate: {error.strerror}", Place(error.filename or label)) from None
        except (ValueError, pymongo.errors.PyMongoError):  # Its words may quote a part of the password.
            hint = "In a password, write @ as %40, : as %3A, / as %2F and % as %25."
            raise JobError("the address of MongoDB is not valid", Place(label), hint) from None
        try:
            with _explaining(label):
                database = client[self.database] if self.database else client.get_default_database()
                if not database.write_concern.acknowledged:
                    raise JobError("with w=0 the server reports no failed write", Place(label), "Remove it from `uri`.")
                detached(partial(_ping, database, first_wait_s))
        except BaseException:
            client.close()
            raise
        return database

    def _uses_tls(self, in_uri: Collection[str]) -> bool | None:
        """None leaves it to `uri`, or to the driver, which encrypts if it is given a certificate."""
        if self.tls is not None or "tls" in in_uri or "ssl" in in_uri:
            return self.tls
        addresses = re.split("[/?]", self.uri.partition("://")[2])[0].rpartition("@")[2] if self.uri else self.host
        hosts = (unquote(re.sub(r":\d+$", "", each)).strip("[]") for each in addresses.split(","))
        return None if all(map(is_local, hosts)) else True


@contextmanager
def reporting(database: Db, label: str) -> Iterator[None]:
    """Goes around every request. It explains the driver's errors, and lets a cancel end the request."""
    with stoppable(database), _explaining(label):
        yield


def stoppable(database: Db) -> AbstractContextManager[None]:
    return interruptible(partial(_stop, database.client))


@contextmanager
def _explaining(label: str) -> Iterator[None]:
    from bson.errors import BSONError
    from pymongo.errors import PyMongoError

    try:
        yield
    except (PyMongoError, BSONError) as error:
        raise explain(error, label) from None


def _ping(database: Db, wait_s: float | None) -> None:
    import pymongo

    with pymongo.timeout(wait_s):
        database.command("ping")


def _stop(client: MongoClient[Any]) -> None:
    """Have the server kill this client's operations, which needs no privilege. Failing that, give up on the server."""
    import pymongo

    own = {"appName": client.options.pool_options.appname, "ns": {"$not": {"$regex": r"^admin\."}}}
    with pymongo.timeout(STOP_S):
        with suppress(pymongo.errors.PyMongoError):
            for operation in list(client.admin.aggregate([{"$currentOp": {"allUsers": False}}, {"$match": own}])):
                client.admin.command("killOp", op=operation["opid"])
            return
        for server in list(client._topology._servers.values()):  # There is no public way to end a wait for an answer.
            server.pool.reset(interrupt_connections=True)
        client.close()


def explain(error: Exception, label: str) -> BreweryError:
    from pymongo import errors

    place = Place(label)
    if isinstance(error, errors.ConnectionFailure):
        cause = str(error).partition(" (configured timeouts")[0].partition(", Timeout: ")[0]
        hint = "If the network is safe without encryption, set connection.tls to false." if "SSL" in cause else None
        return OutsideError(f"cannot reach MongoDB: {cause}", place, hint)
    if isinstance(error, errors.OperationFailure):
        if error.code == _WRONG_LOGIN:
            return OutsideError("MongoDB refused the user name or password", place)
        return OutsideError(f"MongoDB answered: {(error.details or {}).get('errmsg', error)}", place)
    return JobError(f"MongoDB cannot do this: {error}", place)
