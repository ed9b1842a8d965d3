"""Whatever a fuzzer writes may be saved as a finding, so it has to pass the checks that a fixture gets when loaded."""

from random import Random

import pytest

from muster_conformance import profiles
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.model import Setting, as_fixture
from muster_conformance.steps import parse_step


class Everything:
    def declares(self, name):
        return True


def check(step):
    parse_step(step).validate(step.keys())


@pytest.mark.parametrize("kind", [kind for name in profiles.NAMES for kind in profiles.load(name, "fuzz").MODELS])
def test_every_step_of_an_example_loads(kind):
    for seed in range(15):
        model = kind(Setting(Everything(), []))
        model.run(Draw(Random(seed)))
        for each in model.checks:
            check(as_fixture(each.step))


def test_the_first_turn_as_version_0_1_0_saved_it_loads():
    step = {"do": "supervisor.run", "args": {"worker": "W1", "text": "go"}}
    check(step | {"expect": {"request_id": {"$not": {"$any": []}}}})
    with pytest.raises(ValueError, match="array of patterns"):
        check(step | {"expect": {"request_id": {"$any": []}}})
