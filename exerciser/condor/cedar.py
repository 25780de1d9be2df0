"""Perform a TLS handshake with an HTCondor daemon, which tunnels TLS in its CEDAR protocol.

The bindings reveal a daemon's certificate only after it has been verified, and give no reason for a failure.
"""

import socket
import ssl
import struct

_DC_AUTHENTICATE, _DC_NOP, _SHARED_PORT_CONNECT = 60010, 60011, 75
_SSL_METHOD_BITS = 256 | 4096  # SSL and SCITOKENS
_STATUS_OK, _STATUS_SENDING = 0, 1
_MAX_MESSAGE_BYTES = 2**20
_SECURITY_POLICY = [
    'AuthMethods = "SCITOKENS,SSL"',
    'CryptoMethods = "AES"',
    'Authentication = "REQUIRED"',
    'Encryption = "OPTIONAL"',
    'Integrity = "OPTIONAL"',
    'OutgoingNegotiation = "REQUIRED"',
    'Enact = "NO"',
    'NewSession = "YES"',
    'RemoteVersion = "$CondorVersion: 23.0.0 2023-09-29 $"',
    f"Command = {_DC_NOP}",
]


def fetch_daemon_certificate(
    connection: socket.socket, context: ssl.SSLContext, host: str, socket_name: str = ""
) -> bytes | None:
    """Return the daemon's certificate in DER form, or None if it offers no TLS. No credential is sent.

    `socket_name` selects a daemon behind a shared port other than the default one, which is the collector.
    """
    if socket_name:
        _send_message(connection, _SHARED_PORT_CONNECT, socket_name, "gridex", -1, 0)
    _send_message(connection, _DC_AUTHENTICATE, len(_SECURITY_POLICY), *_SECURITY_POLICY, "", "")
    try:
        _receive_message(connection)
        _send_message(connection, _SSL_METHOD_BITS)
        if not int.from_bytes(_receive_message(connection)) & _SSL_METHOD_BITS:
            return None
    except ConnectionError:
        # A daemon closes the connection if it shares no authentication method with the client.
        return None
    if int.from_bytes(_receive_message(connection)) != _STATUS_OK:
        raise ConnectionError("the daemon could not load its host certificate")
    _send_message(connection, _STATUS_OK)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    session = context.wrap_bio(incoming, outgoing, server_hostname=host)
    while True:
        try:
            session.do_handshake()
        except ssl.SSLWantReadError:
            _send_message(connection, _STATUS_SENDING, outgoing.pending, outgoing.read())
            # Each message has an 8-byte status and an 8-byte length before its TLS records.
            incoming.write(_receive_message(connection)[16:])
        else:
            return session.getpeercert(binary_form=True)


def _send_message(connection: socket.socket, *values: int | str | bytes) -> None:
    payload = b"".join(map(_encode_value, values))
    connection.sendall(struct.pack("!?I", True, len(payload)) + payload)


def _encode_value(value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return value.to_bytes(8, signed=True)
    return value.encode() + b"\0" if isinstance(value, str) else value


def _receive_message(connection: socket.socket) -> bytes:
    message, is_last_packet = b"", False
    while not is_last_packet:
        is_last_packet, length = struct.unpack("!?I", _receive_bytes(connection, 5))
        if len(message) + length > _MAX_MESSAGE_BYTES:
            raise OSError("the response is not in HTCondor's protocol")
        message += _receive_bytes(connection, length)
    return message


def _receive_bytes(connection: socket.socket, length: int) -> bytes:
    content = b""
    while len(content) < length:
        if not (chunk := connection.recv(length - len(content))):
            raise ConnectionError("the daemon closed the connection")
        content += chunk
    return content
