"""Decode UTF-8, UTF-16 or Windows-1252 bytes."""

from bs4 import UnicodeDammit

# Latin-1 accepts any bytes, so it is the result for data that is in none of the supported encodings.
UNKNOWN_ENCODING = "iso-8859-1"


def decode_bytes(data: bytes) -> tuple[str, str, int]:
    """Return `(text, encoding, bom_length)`. Without a byte-order mark, the first valid encoding is used."""
    result = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", UNKNOWN_ENCODING])
    return result.unicode_markup or "", result.original_encoding or "utf-8", len(data) - len(result.markup)
