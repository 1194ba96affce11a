"""Statements and their results, in MySQL's protocol.

PyMySQL logs in and escapes values. Its cursors are not used, because they parse every row in Python, and cannot give
up a result without reading it to its end.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any

import pymysql
from pymysql.connections import MAX_PACKET_LEN, TEXT_TYPES
from pymysql.constants import COMMAND, CR
from pymysql.converters import decoders, through
from pymysql.protocol import EOFPacketWrapper, FieldDescriptorPacket, MysqlPacket, OKPacketWrapper

from brewery.cancellation import STOP_S, detached, hang_up
from brewery.connectors.mysql.encodings import HEADER_BYTES
from brewery.connectors.sql.statements import Statement

BINARY_CHARSET = 63
_BUFFER_BYTES = 256 << 10
_ONCE_WITHOUT_CURSOR = struct.pack("<BI", 0, 1)
_read_head = struct.Struct("<HBxB").unpack_from
"""A packet's length, in two parts, and its first byte, which for a binary row is zero."""


class Session:
    """`connect` logs in, within so many seconds. The attributes describe the latest result."""

    def __init__(self, connect: Callable[[float], Any], connect_s: float, timeout_s: float) -> None:
        self._connect = connect
        self.driver = driver = detached(partial(connect, connect_s), pymysql.Connection.close)
        self._socket = driver._sock  # With TLS, there is no public way to get this.
        self._socket.settimeout(timeout_s)
        self._input = self._socket.makefile("rb", _BUFFER_BYTES)
        self.fields: list[Any] = []
        self.rowcount = self.warning_count = 0
        self._has_rows = self._has_next = self._awaits_answer = self._is_stopped = False

    @property
    def is_open(self) -> bool:
        return not (self._input.closed or self._is_stopped)

    def stop(self) -> None:
        """From any thread: have the server end the session and roll it back. Closing would let a statement run on."""
        if self.is_open:
            self._is_stopped = True
            with suppress(pymysql.Error, OSError), closing(self._connect(STOP_S)) as other:
                other.query(f"KILL CONNECTION {self.driver.thread_id():d}")
            hang_up(self._socket)

    def close(self) -> None:
        if self._awaits_answer or self._has_rows or self._has_next:
            self.stop()
        self._input.close()
        with suppress(pymysql.Error):
            self.driver.close()

    def start(self, statement: Statement | bytes) -> None:
        """Run a statement, and read its first result as far as the rows, which are text."""
        self._send(COMMAND.COM_QUERY, statement)
        self._start_result()

    def prepare(self, statement: Statement) -> bytes:
        """Return a statement's id, without running it. Unless it is a call or the like, its fields are then known."""
        self._send(COMMAND.COM_STMT_PREPARE, statement)
        id, field_count, parameter_count = self._packet().read_struct("<x4sHH")
        if parameter_count:
            self.close()
            raise pymysql.ProgrammingError(0, "the query has a `?` that stands for no value")
        self.fields = self._fields(field_count) if field_count else []
        return bytes(id)

    def start_prepared(self, id: bytes) -> None:
        """As `start`, but the rows are binary. That spares the server printing numbers, and keeps every digit."""
        self._send(COMMAND.COM_STMT_EXECUTE, id + _ONCE_WITHOUT_CURSOR)
        self._start_result()

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """The remaining rows, with the values that PyMySQL would give."""
        while row := self._row():
            yield tuple(_value(field, row.read_length_coded_string()) for field in self.fields)

    def packets(self, size_bytes: int) -> tuple[bytes, bytes]:
        """The next binary rows, until they have this size, and the length of each, as 32 bits. Each has a header."""
        parts, lengths, total = [], list[int](), 0
        note = lengths.append
        while total < size_bytes and (row := self._row()):
            parts.append(bytes(HEADER_BYTES) + row.get_all_data())
            note(len(parts[-1]))
            total += lengths[-1]
            # The whole rows that have arrived need only be measured. Any other packet is left for `_row`.
            data, at = self._receive(None), 0
            limit = min(len(data) - HEADER_BYTES, size_bytes - total)
            while at < limit:
                length, is_long, is_other = _read_head(data, at)
                if is_long or is_other:
                    break
                note(length := length + HEADER_BYTES)
                at += length
            if at > len(data):
                at -= lengths.pop()
            parts.append(self._receive(at))
            total += at
        return b"".join(parts), array("I", lengths).tobytes()

    def finish(self) -> None:
        """Read and drop what is left. A procedure may fail after its first result."""
        while self._has_rows or self._has_next:
            if not self._row() and self._has_next:
                self._start_result()

    def _send(self, code: int, argument: Statement | bytes) -> None:
        if self._input.closed:
            raise pymysql.InterfaceError(0, "")
        if isinstance(argument, Statement):
            argument = self.driver.cursor().mogrify(argument.text("%s"), argument.values or None).encode()
        command = memoryview(bytes([code]) + argument)
        self._awaits_answer = True
        try:
            for number, start in enumerate(range(0, len(command) + 1, MAX_PACKET_LEN)):
                payload = command[start : start + MAX_PACKET_LEN]
                self._socket.sendall(len(payload).to_bytes(3, "little") + bytes([number]) + payload)
        except BaseException as error:
            raise self._lost(error) from None

    def _start_result(self) -> None:
        first = self._packet()
        if first.is_ok_packet():
            done: Any = OKPacketWrapper(first)
            self.driver.server_status = done.server_status  # It tells the driver how to escape text.
            self.fields, self.rowcount, self.warning_count = [], done.affected_rows, done.warning_count
            self._has_next = bool(done.has_next)
            return
        if first.is_load_local_packet():
            self.close()
            raise pymysql.NotSupportedError(0, "LOAD DATA LOCAL is not allowed")
        self.fields = self._fields(first.read_length_encoded_integer())
        self._has_rows = True

    def _fields(self, count: int) -> list[Any]:
        fields = [self._packet(FieldDescriptorPacket) for _ in range(count)]
        self._packet()  # This one ends them.
        return fields

    def _row(self) -> Any:
        if not self._has_rows:
            return None
        if not (packet := self._packet()).is_eof_packet():
            return packet
        self._has_rows, self._has_next = False, bool(EOFPacketWrapper(packet).has_next)
        return None

    def _packet(self, kind: Any = MysqlPacket) -> Any:
        """A long payload comes in several packets, which are joined."""
        parts: list[bytes] = []
        while not parts or len(parts[-1]) == MAX_PACKET_LEN:
            parts.append(self._receive(int.from_bytes(self._receive(HEADER_BYTES)[:3], "little")))
        self._awaits_answer = False
        if parts[0].startswith(b"\xff"):
            self._has_rows = self._has_next = False
            pymysql.err.raise_mysql_exception(parts[0])
        return kind(b"".join(parts), "utf-8")

    def _receive(self, size: int | None) -> bytes:
        """Take this many bytes or, for None, look at those that have arrived."""
        try:
            data: bytes = self._input.peek() if size is None else self._input.read(size)
            if len(data) < (size or 0):
                raise ConnectionError("the server closed it")
        except BaseException as error:
            raise self._lost(error) from None
        return data

    def _lost(self, error: BaseException) -> BaseException:
        """Close the connection, which is in the middle of a packet, and return what to raise."""
        self.close()
        lost = pymysql.OperationalError(CR.CR_SERVER_LOST, f"the connection was lost: {error}")
        return lost if isinstance(error, OSError) else error


def _value(field: Any, data: bytes | None) -> Any:
    if data is None or (field.type_code in TEXT_TYPES and field.charsetnr == BINARY_CHARSET):
        return data
    return decoders.get(field.type_code, through)(data.decode())
