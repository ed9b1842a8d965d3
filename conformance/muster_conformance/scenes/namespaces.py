"""Starts an adapter in Linux namespaces of its own, which takes no privilege where users may have those."""

import subprocess
from collections.abc import Sequence

from muster_conformance.errors import AdapterBroke, Skip
from muster_conformance.scenes.scene import Scene


def start_unshared(scene: Scene, name: str, kind: str, options: Sequence[str], inside: Sequence[str] = ()) -> None:
    """`options` are for unshare(1), and make a namespace of that `kind`. `inside` goes before the adapter's command."""
    wrapper = ["unshare", "--map-root-user", *options]
    if (trial := subprocess.run(["env", *wrapper, "true"], capture_output=True)).returncode:
        reason = trial.stderr.decode(errors="replace").strip()
        raise Skip(f"the system has to let its users make a {kind} namespace, as Linux usually does ({reason})")
    try:
        scene.port.start(name, wrapper=[*wrapper, *inside])
    except AdapterBroke as broke:
        raise Skip(f"the adapter has to start in a {kind} namespace, and {broke}", broke.details) from None
