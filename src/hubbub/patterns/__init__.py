"""Classic protocols and architectures, as base classes that one agent can combine."""

from hubbub.patterns.acl import Acl, AclAgent, Performative
from hubbub.patterns.bdi import BdiAgent, Outcome, desire
from hubbub.patterns.common import PatternError
from hubbub.patterns.contract_net import Call, Contract, Initiator, Participant
from hubbub.patterns.directory import Directory, DirectoryUser
from hubbub.patterns.priority_rules import RuleAgent, rule
from hubbub.patterns.roles import RoleAgent
from hubbub.patterns.workflow import Choice, Fork, Interaction, Repeat, Start, Workflow
from hubbub.patterns.workflow_case import Case, Performer

__all__ = [
    "Acl",
    "AclAgent",
    "BdiAgent",
    "Call",
    "Case",
    "Choice",
    "Contract",
    "Directory",
    "DirectoryUser",
    "Fork",
    "Initiator",
    "Interaction",
    "Outcome",
    "Participant",
    "PatternError",
    "Performative",
    "Performer",
    "Repeat",
    "RoleAgent",
    "RuleAgent",
    "Start",
    "Workflow",
    "desire",
    "rule",
]
