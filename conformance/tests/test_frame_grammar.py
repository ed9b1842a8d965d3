"""The library's decoder accepts what spec/grammar/frame.lark does, and nothing else."""

import json
from random import Random

import lark
import msgspec
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.lark import from_lark

from muster.core.frames import codec
from muster.core.frames.envelope import TYPES
from muster_conformance.fuzz.draw import Draw
from muster_conformance.profiles.frames.fuzz import inputs
from muster_conformance.profiles.frames.fuzz.oracle import judge_body

KEYS = "version type worker_id request_id seq payload target_request_id approval_id feedback plan kind data".split()  # noqa: SIM905

draws = st.randoms(use_true_random=False).map(Draw)
messages = st.builds(inputs.sentence, st.just("message"), draws)
values = st.builds(inputs.sentence, st.just("body"), draws)


def parses(rule, body):
    try:
        inputs.GRAMMAR.parse(body.decode(), start=rule)
    except (UnicodeError, lark.UnexpectedInput):
        return False
    return True


def as_the_grammar_writes_it(body):
    def in_order(pairs):
        return dict(sorted(pairs, key=lambda pair: KEYS.index(pair[0]) if pair[0] in KEYS else -1))

    return json.dumps(json.loads(body, object_pairs_hook=in_order), separators=(",", ":")).encode()


def decode(body):
    decoder = codec.Decoder()
    delivered = decoder.feed(codec.HEADER.pack(len(body)) + body)
    return decoder.failure.code if decoder.failure else msgspec.to_builtins(delivered[0])


@settings(max_examples=300)
@given(
    st.one_of(
        messages,
        values,
        st.builds(inputs.damaged, messages | values, st.integers(0, 200)).flatmap(st.sampled_from),
        messages.flatmap(lambda body: st.sampled_from(list(inputs.misshapen(json.loads(body))))),
    )
)
def test_the_decoder_agrees_with_the_grammar(body):
    assert_agreement(body)


def test_they_agree_on_every_change_to_every_key_of_every_type():
    drawn = (json.loads(inputs.sentence("message", Draw(Random(seed)))) for seed in range(200))
    one_of_each = {
        message["type"]: message for message in drawn if not judge_body(json.dumps(message).encode())[0].free
    }
    assert one_of_each.keys() == TYPES.keys()
    for message in one_of_each.values():
        assert decode(json.dumps(message).encode()) == message
        for body in inputs.misshapen(message):
            assert_agreement(body)


@pytest.mark.parametrize(
    ("body", "where"),
    [
        (b'{"a":1,}', "at character 8, expected SPACE or STRING, got '}'"),
        (b'{"a"', "at character 5, expected ':' or SPACE, got the end"),
    ],
)
def test_a_body_that_is_not_json_is_told_where_it_leaves_the_grammar(body, where):
    decoder = codec.Decoder()
    decoder.feed(codec.HEADER.pack(len(body)) + body)
    assert decoder.failure.message.endswith(where)


def assert_agreement(body):
    decoded = decode(body)
    if judge_body(body)[0].free:
        return
    if not parses("body", body):
        assert decoded == "invalid-json"
    elif parses("message", as_the_grammar_writes_it(body)):
        assert decoded == json.loads(body)
    else:
        assert decoded in ("invalid-message", "wrong-version", "unknown-type", "invalid-payload")


@settings(max_examples=40)
@given(from_lark(inputs.GRAMMAR, start="message").map(str.encode))
def test_the_encoder_writes_what_the_grammar_gave(body):
    assume(not judge_body(body)[0].free and parses("message", as_the_grammar_writes_it(body)))
    written = codec.encode(json.loads(body))[4:]
    assert parses("message", written)
    assert decode(written) == json.loads(body)


def test_the_grammar_has_the_librarys_types():
    literals = {terminal.pattern.value for terminal in inputs.GRAMMAR.terminals if terminal.pattern.type == "str"}
    assert {json.loads(text) for text in literals if text[0] == text[-1] == '"'} == TYPES.keys()


@pytest.mark.parametrize("depth", [900, 990, 1500, 9_000, 100_000])
def test_no_depth_escapes_as_an_exception(depth):
    event = b'{"version":1,"type":"event","worker_id":"W","request_id":"R","seq":0,"payload":{"kind":"k","data":%b}}'
    body, decoder = event % (b"[" * depth + b"]" * depth), codec.Decoder()
    assert len(decoder.feed(codec.HEADER.pack(len(body)) + body)) == (decoder.failure is None)
