"""Steps that prepare the case's folder, and look at what the port left there."""

import os
import shutil
from typing import Any

from muster_conformance.errors import Mismatch
from muster_conformance.scenes.scene import Scene
from muster_conformance.steps.base import Step, step
from muster_conformance.steps.requests import save_variables
from muster_conformance.text import show_bytes


@step("write")
class Write(Step):
    """Creates each file in `files` and each folder in `folders`, and links each name in `links` to its target. With
    `relative`, a link spells the way there from its own folder.
    """

    files: dict[str, str] = {}
    folders: list[str] = []
    links: dict[str, str] = {}
    relative: bool = False

    def run(self, scene: Scene) -> None:
        with scene.observer.editing():
            self._create(scene)

    def _create(self, scene: Scene) -> None:
        for name in [*self.files, *self.links]:
            scene.folder.path(name).parent.mkdir(parents=True, exist_ok=True)
        for name in self.folders:
            scene.folder.path(name).mkdir(parents=True, exist_ok=True)
            scene.transcript.note(f"make folder {scene.folder.path(name)}")
        for name, content in self.files.items():
            scene.folder.write(name, content)
        for name, target in self.links.items():
            link, way = scene.folder.path(name), str(scene.folder.path(target))
            link.symlink_to(os.path.relpath(way, link.parent) if self.relative else way)
            scene.transcript.note(f"link {link} to {link.readlink()}")


@step("remove")
class Remove(Step):
    """Removes a file or a folder, if it is there."""

    path: str

    def run(self, scene: Scene) -> None:
        path = scene.folder.path(self.path)
        with scene.observer.editing():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        scene.transcript.note(f"remove {path}")


@step("file")
class CheckFile(Step):
    """Matches a file's text against `expect`. A missing file is null."""

    expect: Any
    path: str = "${path}"

    def run(self, scene: Scene) -> None:
        data = scene.folder.read(self.path)
        text = None if data is None else data.decode(errors="surrogateescape")
        scene.expect(self.expect, text, scene.folder.path(self.path).name)


@step("folder")
class CheckFolder(Step):
    """Matches the sorted names in a folder against `expect`, and can `save` some. A missing folder has none."""

    expect: Any
    path: str = "."
    save: dict[str, str] = {}

    def run(self, scene: Scene) -> None:
        path = scene.folder.path(self.path)
        names = sorted(os.listdir(path)) if path.is_dir() else []
        scene.expect(self.expect, names, f"the names in {self.path}")
        save_variables(scene, self.save, names)


@step("remember")
class Remember(Step):
    """Notes a file's bytes, for `unchanged`. Writing a file does so too."""

    path: str = "${path}"

    def run(self, scene: Scene) -> None:
        scene.folder.remembered[str(scene.folder.path(self.path))] = scene.folder.read(self.path)


@step("unchanged")
class Unchanged(Step):
    """Checks that a file is as last remembered, or still missing."""

    path: str = "${path}"

    def run(self, scene: Scene) -> None:
        path, data = scene.folder.path(self.path), scene.folder.read(self.path)
        if data != scene.folder.remembered.get(str(path)):
            shown = "(missing)" if data is None else show_bytes(data)
            raise Mismatch(f"{path.name} has changed", {f"{path.name} afterwards": shown})
