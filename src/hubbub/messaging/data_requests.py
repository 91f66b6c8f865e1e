"""Answers to DataEvent and DataUpdateEvent, which hubbub gives for an agent or the model."""

from typing import Any

from hubbub.core.agent import Agent
from hubbub.core.errors import InputError, suggest
from hubbub.core.fields import schema_of
from hubbub.messaging.copies import private_copy
from hubbub.messaging.events import (
    DataEvent,
    DataResponseEvent,
    DataUpdateEvent,
    DataUpdateResponseEvent,
    Event,
)


def answer(owner: Any, request: DataEvent | DataUpdateEvent) -> Event:
    key, fields = request.key, schema_of(owner).observables
    is_field = key in fields
    found = is_field or (not isinstance(owner, Agent) and key in owner.memory)
    old = None
    if found:
        old = private_copy(getattr(owner, key) if is_field else owner.memory[key])
    if isinstance(request, DataEvent):
        return DataResponseEvent(key, old if found else request.default, found)
    value = private_copy(request.value)
    if request.function:
        value = request.function(old if found else value)
    if is_field:
        try:
            setattr(owner, key, value := fields[key].checked(value, type(owner)))
        except InputError as error:
            return DataUpdateResponseEvent(key, old, str(error))
    elif isinstance(owner, Agent):
        problem = f"{owner.name} has no observable field {key!r}. {suggest(str(key), fields)}"
        return DataUpdateResponseEvent(key, None, problem)
    else:
        owner.memory[key] = value
    return DataUpdateResponseEvent(key, private_copy(value))
