"""The models: framing and memory in any envelope, and reading and sending in ours."""

from muster_conformance.profiles.frames.fuzz.envelopes import Receiving, Sending
from muster_conformance.profiles.frames.fuzz.framing import Framing, Memory

MODELS = [Framing, Memory, Sending, Receiving]
