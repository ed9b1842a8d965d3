import copy
import pickle

import msgspec
import pytest

from muster import Code, Refusal
from muster.core.dispatcher.messages import Failed


@pytest.mark.parametrize("refusal", [Refusal(Code.FROZEN, message="no"), Failed("locate", Code.BUSY, "no", "why")])
def test_a_refusal_is_a_value(refusal):
    for twin in copy.copy(refusal), copy.deepcopy(refusal), pickle.loads(pickle.dumps(refusal)):
        assert (twin, hash(twin), vars(twin), str(twin)) == (refusal, hash(refusal), vars(refusal), "no")
    assert msgspec.json.decode(msgspec.json.encode(refusal)) == vars(refusal)


def test_a_code_is_the_string_of_the_specification():
    assert (Code.NOT_OWNER, f"{Code.NOT_OWNER}") == ("not-owner", "not-owner")
