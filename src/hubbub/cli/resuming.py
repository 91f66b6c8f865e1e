"""`hubbub run --checkpoint-every` and `--resume`."""

import warnings
from typing import Any

from hubbub.checkpoints.outside import ChangedOutsideError
from hubbub.core.engine import engine_of
from hubbub.core.errors import InputError
from hubbub.data.retries import Retries
from hubbub.simulation.model import Model
from hubbub.simulation.runner import runner_of


def resumed(
    path: str, cls: type[Model], allow_pickle: bool, changes: dict[str, Any], out: str | None
) -> tuple[Model, dict[str, Any]]:
    """The model, and what the command that saved it was asked to do."""
    from hubbub.simulation.saving import load_with_notes

    model, notes = load_with_notes(path, cls, allow_pickle, changes)
    plan: dict[str, Any] = {
        name: notes[name] for name in ("steps", "every", "csv") if name in notes
    }
    if folder := runner_of(model).archive.resumable:
        return model, plan | {"out": folder.address}
    return model, plan if out else plan | {"every": None, "csv": False}


class Checkpoints:
    def __init__(self, model: Model, plan: dict[str, Any]) -> None:
        self._model, self._plan, self._retries = model, plan, Retries()
        for key, flag in (("every", "--checkpoint-every"), ("csv", "--csv")):
            if plan[key] and not plan["out"]:
                raise InputError(f"{flag} needs a folder to write to. Add --out DIR.")
        if plan["every"]:
            runner_of(model).watchers.append((plan["every"], self._after_step))

    def _after_step(self) -> None:
        # A model that has stopped itself would not stop again after loading.
        if self._plan["every"] and not engine_of(self._model).clock.stopping:
            runner_of(self._model).write_out()
            if runner_of(
                self._model
            ).archive.has_written:  # or else the folder is not yet this run's
                self._retries.periodic(self._save)

    def after_run(self, was_interrupted: bool) -> None:
        model = self._model
        can_go_on = was_interrupted or not engine_of(model).clock.stopping
        if self._plan["every"] and can_go_on and runner_of(model).is_between_steps:
            self._retries.final(self._save)

    def _save(self) -> None:
        from hubbub.simulation.saving import save_with_results

        notes = {name: self._plan[name] for name in ("steps", "every", "csv")}
        try:
            save_with_results(
                self._model, notes | {"branches": len(runner_of(self._model).branches)}
            )
        except ChangedOutsideError as error:  # the run itself is sound
            self._plan["every"] = None
            warnings.warn(f"The run goes on without checkpoints. {error}", stacklevel=1)
