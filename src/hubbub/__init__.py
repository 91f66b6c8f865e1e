"""Multi-agent simulation: plain Python classes, interpreted or compiled, one result a seed."""

from hubbub.core.agent import Agent
from hubbub.core.agentset import AgentSet
from hubbub.core.errors import CompileError, HubbubError
from hubbub.core.fields import metric, param
from hubbub.core.version import __version__
from hubbub.data.results import Results
from hubbub.messaging.events import Event
from hubbub.simulation.model import Model
from hubbub.space.continuous import Continuous
from hubbub.space.grid import Grid
from hubbub.space.layer import Layer

__all__ = [
    "Agent",
    "AgentSet",
    "CompileError",
    "Continuous",
    "Event",
    "Grid",
    "HubbubError",
    "Layer",
    "Model",
    "Results",
    "__version__",
    "metric",
    "param",
]
