"""Every model writes the same example again from its choices, and a well-formed one from any simpler choices."""

import json
from itertools import islice
from random import Random

import pytest

from muster_conformance import profiles
from muster_conformance.adapters.protocol import Greeting
from muster_conformance.fuzz.draw import Choices, Draw
from muster_conformance.fuzz.model import Setting, as_fixture
from muster_conformance.steps import parse_step
from muster_tools.adapter.declared import DECLARED

NAMES = [name for declared in DECLARED.values() for kind in declared.values() for name in kind]
MODELS = [model for name in profiles.NAMES for model in profiles.load(name, "fuzz").MODELS]


def write(kind, source, names):
    greeting = Greeting(protocol=1, name="test", pid=1, profiles=list(profiles.NAMES), capabilities=names)
    model, draw = kind(Setting(greeting, [b"Mine\tt\tDONE\ta=1 b=2"])), Draw(source)
    model.run(draw)
    steps = [as_fixture(check.step) for check in model.checks]
    return draw.made, model.table, json.loads(json.dumps(steps))


@pytest.mark.parametrize("kind", MODELS, ids=lambda kind: f"{kind.__module__.split('.')[2]}-{kind.__name__}")
def test_a_model_repeats_itself_and_copes_with_shrinking(kind):
    for seed, names in enumerate([NAMES, NAMES, list(kind.needs)]):
        choices, *example = write(kind, Random(seed), names)
        assert write(kind, choices, names) == (choices, *example)
        for simpler in Choices([], []), *islice(choices.simpler(), 0, 60, 6):
            _, _, steps = write(kind, simpler, names)
            assert [parse_step(step).do for step in steps] == [step["do"] for step in steps]


def test_simpler_choices_lead_to_the_smallest_example():
    def lists(source):
        draw = Draw(source)
        return draw.made, [[inner.below(100) for inner in outer.several(3, 5)] for outer in draw.several(3, 5)]

    def fails(source):
        return any(len([number for number in each if number]) >= 2 for each in lists(source)[1])

    choices = lists(Random(1))[0]
    while simpler := next(filter(fails, choices.simpler()), None):
        choices = simpler
    assert lists(choices)[1] == [[1, 1]]
