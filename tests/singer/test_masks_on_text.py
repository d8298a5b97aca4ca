"""What each mask makes of a text."""

import json
import random

import pyarrow as pa
import pytest

from tap_atlassian_datalake.singer.masks import text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Ask ada@corp.example.", "Ask [email]."),
        ("A.B+tag@Mail.Corp.CO.UK,o'brien@x.ie;'a_b@x-y.io'", "[email],[email];'[email]'"),
        ("Ada <ada@corp.example>", "Ada <[email]>"),
        ("[ada@corp.example|mailto:ada@corp.example]", "[[email]|mailto:[email]]"),
        ("https://x.example/?to=ada%2Bx%40corp.example&a=1", "https://x.example/?to=[email]&a=1"),
        ("josé.müller@société.fr, иван@пример.рф", "[email], [email]"),
        ("a@xn--e1afmkfd.xn--p1ai", "[email]"),
        ("請聯絡ada@corp.example謝謝 用户@例子.广告", "請聯絡[email]謝謝 [email]"),
        ('"ada lovelace"@corp.example', "[email]"),
        (json.dumps({"a": "Hi\njosé@société.fr"}), json.dumps({"a": "Hi\n[email]"})),
        ('{"text":"@ada.lovelace"}', None),
        ("Ship v1.2 @ 9:00, react@18.2.0, 40% done, @ada, a@b", None),
        ("", None),
    ],
)
def test_redaction_takes_the_addresses_and_keeps_the_rest(before, after):
    assert text.redact_emails(pa.array([before, None])).to_pylist() == [after or before, None]


def test_what_a_spreadsheet_would_run_is_quoted():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "-1\n=1"]
    others = ["1=1", "-5", "+1.5", "'=1", "", None]

    quoted = text.quote_formulas(pa.array(formulas + others))

    assert quoted.to_pylist() == [f"'{formula}" for formula in formulas] + others


@pytest.mark.parametrize(
    "mask", [text.redact_emails, text.quote_formulas, text.hash_if_address, text.hex_digests]
)
def test_a_slice_is_masked_as_its_values_are_one_by_one(mask):
    chance = random.Random(1)
    values = chance.choices([None, "", "a@b.cc", "=x@", "@b.cc é", "a", "5% a@b.cc"], k=200)
    expected = [mask(pa.array([value], pa.string()))[0].as_py() for value in values]
    for _ in range(50):
        start, end = sorted(chance.choices(range(201), k=2))
        assert mask(pa.array(values)[start:end]).to_pylist() == expected[start:end]
