"""`hubbub run --checkpoint-every` and `--resume`."""

import warnings
from dataclasses import dataclass

from hubbub.checkpoints.outside import ChangedOutsideError
from hubbub.core.engine import engine_of
from hubbub.core.errors import InputError
from hubbub.data.retries import Retries
from hubbub.simulation.model import Model
from hubbub.simulation.options import Arguments
from hubbub.simulation.runner import runner_of


@dataclass
class Plan:
    """What the command is asked to do. A checkpoint keeps all but `out`."""

    steps: int | None
    every: int | None = None  # steps between checkpoints
    csv: bool = False
    out: str | None = None


def resumed(
    path: str, cls: type[Model], allow_pickle: bool, changes: Arguments, out: str | None
) -> tuple[Model, Plan]:
    """The model, and what the command that saved it was asked to do."""
    from hubbub.simulation.saving import load_with_notes

    model, notes = load_with_notes(path, cls, allow_pickle, changes)
    steps, folder = notes.get("steps", cls.default_steps), runner_of(model).archive.resumable
    if not (folder or out):
        return model, Plan(steps)
    out = folder.address if folder else None
    return model, Plan(steps, notes.get("every"), notes.get("csv", False), out)


class Checkpoints:
    def __init__(self, model: Model, plan: Plan) -> None:
        self._model, self._plan, self._retries = model, plan, Retries()
        self._runner = runner_of(model)
        for value, flag in ((plan.every, "--checkpoint-every"), (plan.csv, "--csv")):
            if value and not plan.out:
                raise InputError(f"{flag} needs a folder to write to. Add --out DIR.")
        if plan.every:
            self._runner.watchers.append((plan.every, self._after_step))

    def _after_step(self) -> None:
        # A model that has stopped itself would not stop again after loading.
        if self._plan.every and not engine_of(self._model).clock.stopping:
            self._runner.write_out()
            if self._runner.archive.has_written:  # or else the folder is not yet this run's
                self._retries.periodic(self._save)

    def after_run(self, was_interrupted: bool) -> None:
        can_go_on = was_interrupted or not engine_of(self._model).clock.stopping
        if self._plan.every and can_go_on and self._runner.is_between_steps:
            self._retries.final(self._save)

    def _save(self) -> None:
        from hubbub.simulation.saving import save_with_results

        notes = {"steps": self._plan.steps, "every": self._plan.every, "csv": self._plan.csv}
        try:
            save_with_results(self._model, notes | {"branches": len(self._runner.branches)})
        except ChangedOutsideError as error:  # the run itself is sound
            self._plan.every = None
            warnings.warn(f"The run goes on without checkpoints. {error}", stacklevel=1)
