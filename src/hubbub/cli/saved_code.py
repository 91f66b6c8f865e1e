"""Imports the code that a manifest names: from its files, or from a notebook's cells."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from hubbub.cli.models import find_function, find_model, spec_of
from hubbub.cli.scripts import sparing
from hubbub.core.errors import InputError
from hubbub.data.relocation import places
from hubbub.data.result_files import Manifest
from hubbub.simulation.model import Model
from hubbub.simulation.sources import import_root


class SavedCode:
    """Of the results in `folder`. `spec` overrules the manifest, and cells are written `aside`."""

    def __init__(self, folder: str, manifest: Manifest, spec: str | None, aside: str) -> None:
        self._folder, self._notebook = folder, Path(aside, "notebook.py")
        self._sources, self._directory = manifest.get("sources", {}), manifest.get("directory")
        self._module, name = str(manifest.get("module")), manifest["model"]
        if not (spec := spec or self._locate(self._module, name)):
            file = self._sources.get(self._module, {}).get("file")
            raise InputError(
                f"Cannot find the code of {name}{f', which was in {file}' * bool(file)}. "
                "Name it, as in: hubbub verify FOLDER model.py"
            )
        self._spec, is_in_cells = spec, spec.startswith(aside)
        self.title = f"{name}, from the manifest's notebook cells," if is_in_cells else spec

    def model(self) -> type[Model]:
        for module, source in self._sources.items():  # such as a folder `src`
            for file in places(source["file"], self._directory)[:1]:
                sys.path.append(str(import_root(module, source, file)))
        with sparing(self._folder):
            self._model = find_model(self._spec)
        return self._model

    def function(self, module: str, name: str) -> object:
        """None for a lambda, say, or for one that a script defines after it has begun to write."""
        if module == self._module:
            return getattr(sys.modules[self._model.__module__], name, None)
        with suppress(InputError), sparing(self._folder):
            if spec := self._locate(module, name):
                return find_function(spec)
        return None

    def _locate(self, module: str, name: str) -> str | None:
        source = self._sources.get(module, {})
        if "cells" not in source:
            return spec_of(source.get("name", module), name, source.get("file"), self._directory)
        self._notebook.write_bytes("\n".join(source["cells"]).encode())
        sys.path.append(os.getcwd())  # as a notebook has it
        return f"{self._notebook}:{name}"
