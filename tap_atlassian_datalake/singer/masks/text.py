"""What each mask does to an array of text. A null stays null."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.arrays import text_array, text_buffers

REDACTED = "[email]"

_LETTERS = r"A-Za-z\x{C0}-\x{1FFF}"
# Chinese, Japanese and Korean need no space beside an address, so it ends where the script changes.
_CJK = r"\x{3040}-\x{D7FF}"
# As JSON text spells a letter outside ASCII.
_ESCAPED = r"\\u[0-9A-Fa-f]{4}"
_MAILBOX = (
    rf"(?:[\w{_LETTERS}]|{_ESCAPED})(?:[\w{_LETTERS}.%+'’-]|{_ESCAPED})*"  # noqa: RUF001
    rf'|[{_CJK}][\d{_CJK}._-]*|"\w[\w .]*"'
)
_DOMAIN = (
    rf"(?:(?:[\w{_LETTERS}{_CJK}-]|{_ESCAPED})+\.)+(?:xn--\w+|[{_LETTERS}]{{2,}}|[{_CJK}]{{2,}})"
)
# A link spells the sign as %40. Arrow's RE2 never backtracks, so no text can make this slow.
ADDRESS = rf"(?:{_MAILBOX})(?:@|%40){_DOMAIN}"

_FORMULA = r"^[\t\r\n]|^\s*[=+\-@＝＋－＠]"  # noqa: RUF001
_NUMBER = r"^[+-]\d+(\.\d+)?$"


def hex_digests(texts: pa.Array, algorithm: str = "sha256") -> pa.Array:
    """Replace each text with the hexadecimal digest of its UTF-8."""
    # Arrow has no kernel for these, and the loop is shortest over bytes.
    new = getattr(hashlib, algorithm)
    values = texts.drop_null().cast(pa.binary()).to_numpy(zero_copy_only=False)
    digits = b"".join([new(value).digest() for value in values]).hex().encode()
    ends = np.cumsum(texts.is_valid().to_numpy(zero_copy_only=False)) * 2 * new().digest_size
    return text_array(np.append(0, ends), np.frombuffer(digits, np.uint8), nulls_of=texts)


def redact_emails(texts: pa.Array) -> pa.Array:
    """Replace each e-mail address within the texts."""
    offsets, data = text_buffers(texts)
    # Few texts have either sign, and finding those is many times faster than the search.
    signs = np.flatnonzero((data == ord("@")) | (data == ord("%")))
    if not signs.size:
        return texts
    has_sign = pa.array(np.diff(np.searchsorted(signs, offsets)) > 0)
    # In JSON text, an address may follow `\n`. Taking the `n` too would break the JSON.
    redacted = pc.replace_substring_regex(
        texts.filter(has_sign), rf"(\\[nrt])?{ADDRESS}", rf"\1{REDACTED}"
    )
    return pc.replace_with_mask(texts, has_sign, redacted)


def hash_if_address(texts: pa.Array) -> pa.Array:
    """Hash each text that holds an address. Unlike redaction, this keeps the texts distinct."""
    has_address = pc.match_substring_regex(texts, ADDRESS).fill_null(fill_value=False)
    return pc.replace_with_mask(texts, has_address, hex_digests(texts.filter(has_address)))


def quote_formulas(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would run. It runs no plain number."""
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER)
    ).fill_null(fill_value=False)
    quoted = pc.binary_replace_slice(texts.filter(is_formula), 0, 0, "'")
    return pc.replace_with_mask(texts, is_formula, quoted)
