"""Multi-agent simulation: plain Python classes, interpreted or compiled, one result a seed."""

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.calendar import Calendar
from hubbub.core.errors import BudgetError, CallError, CompileError, HubbubError, InputError
from hubbub.core.fields import metric, observable, param
from hubbub.core.handlers import on
from hubbub.core.python import python
from hubbub.core.version import __version__
from hubbub.data.results import Results
from hubbub.distributed.containers.cluster import Cluster
from hubbub.experiments.calibration import calibrate
from hubbub.experiments.sensitivities import sensitivity
from hubbub.experiments.study import Study
from hubbub.experiments.sweeps import sweep
from hubbub.messaging.events import (
    DataEvent,
    DataResponseEvent,
    DataUpdateEvent,
    DataUpdateResponseEvent,
    EndEvent,
    Event,
    PauseEvent,
    ResumeEvent,
    StartEvent,
)
from hubbub.messaging.message import ALL, ENV, Message
from hubbub.replay.language import LanguageModel
from hubbub.replay.recorded import recorded
from hubbub.simulation.explaining import explain
from hubbub.simulation.loading import load
from hubbub.simulation.model import Model
from hubbub.space.base import Space
from hubbub.space.continuous import Continuous
from hubbub.space.grid import Grid
from hubbub.space.hex import HexGrid
from hubbub.space.layer import Layer
from hubbub.space.map import Map
from hubbub.space.network import Network
from hubbub.space.roads import Roads
from hubbub.view.pen import Pen

__all__ = [
    "ALL",
    "ENV",
    "Agent",
    "AgentSet",
    "BudgetError",
    "Calendar",
    "CallError",
    "Cluster",
    "CompileError",
    "Continuous",
    "DataEvent",
    "DataResponseEvent",
    "DataUpdateEvent",
    "DataUpdateResponseEvent",
    "EndEvent",
    "Event",
    "Grid",
    "HexGrid",
    "HubbubError",
    "InputError",
    "LanguageModel",
    "Layer",
    "Map",
    "Message",
    "Model",
    "Network",
    "PauseEvent",
    "Pen",
    "Results",
    "ResumeEvent",
    "Roads",
    "Space",
    "StartEvent",
    "Study",
    "__version__",
    "calibrate",
    "explain",
    "load",
    "metric",
    "observable",
    "on",
    "param",
    "python",
    "recorded",
    "sensitivity",
    "sweep",
]
