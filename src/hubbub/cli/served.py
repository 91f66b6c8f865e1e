"""Makes the model that `hubbub serve` names. This happens anew in the process of each run."""

import inspect
from dataclasses import dataclass

from hubbub.cli.controls import arguments_for, controls_of, default_settings
from hubbub.cli.models import Runnable, find_model_or_cluster
from hubbub.cli.settings import as_setting, read_settings
from hubbub.core.errors import InputError
from hubbub.distributed.containers.cluster import Cluster, keep_calls
from hubbub.simulation.model import Model
from hubbub.simulation.options import Arguments
from hubbub.simulation.runner import runner_of
from hubbub.view.colors import label
from hubbub.view.live.worker import Form, Settings


@dataclass(frozen=True)
class Served:
    """What the command line says."""

    model: str
    settings: list[str]  # of --set
    options: Arguments  # those that have a control
    fixed: Arguments
    for_calls: Arguments

    def load(self, chosen: Settings | None) -> tuple[Form, Model | Cluster]:
        cls = find_model_or_cluster(self.model)
        defaults, chosen = default_settings(cls), self._given(cls) if chosen is None else chosen
        settings = {key: chosen.get(key, default) for key, default in defaults.items()}
        made = cls(**arguments_for(cls, settings), **self.fixed)
        if isinstance(made, Cluster):
            keep_calls(made, None, **self.for_calls)
        elif self.for_calls:
            runner_of(made).calls.configure(**self.for_calls)
        about = cls.__doc__ or inspect.getdoc(inspect.getmodule(cls)) or ""
        about = about.strip().partition("\n")[0]
        return Form(cls.__name__, about, controls_of(cls), settings, set(chosen)), made

    def _given(self, cls: Runnable) -> Settings:
        for_models = {*self.fixed, *self.options} - {"address", "seed", "last step"}
        if issubclass(cls, Cluster) and for_models:
            raise InputError(
                "In a cluster, each model has its own engine, schedule and records. Give them "
                "where the cluster adds it."
            )
        given = read_settings(cls, self.settings) | self.options
        return {key: label(as_setting(value)) for key, value in given.items()}
