"""A model's whole state. What is stored here is all that a run's future depends on."""

from collections.abc import Callable, Container

from hubbub.checkpoints.agents import decode_agents, encode_agents, revive_agents
from hubbub.checkpoints.decoder import Decoder
from hubbub.checkpoints.encoder import Encoder
from hubbub.checkpoints.rows import Run, decode_rows, encode_rows
from hubbub.checkpoints.spaces import decode_space, encode_space, revive_space
from hubbub.core.columns import Json
from hubbub.core.engine import Engine
from hubbub.core.random import set_state, state_of
from hubbub.core.reflection import attributes_of
from hubbub.data.storage import Folder
from hubbub.messaging.queue import Backlog, queue_of
from hubbub.replay.language import LanguageModel, find_key


def _owners(engine: Engine, run: Run) -> dict[str, dict[str, tuple[object, str]]]:
    """What is stored as it is: for each section and name in the file, an object's attribute."""

    def of(owner: object, *names: str) -> dict[str, tuple[object, str]]:
        return {name: (owner, name) for name in names}

    return {
        "engine": of(engine.clock, "steps", "time")
        | of(engine.schedule, "first_newborn", "awaiting_setup")
        | {"inputs": (engine, "input_files")},
        "runner": of(run, "setup_began", "setup_ended", "started", "unfinished_steps"),
        "bus": of(engine.queue, "dead", "dead_count", "has_warned", "outside_id")
        | of(engine.control, "paused"),
        "history": of(run, "first_parameters", "branches"),
    }


def encode_state(
    encode: Encoder, run: Run, ours: Container[str], beside: Folder | None
) -> dict[str, object]:
    engine = encode.engine
    model = engine.model
    own = {name: value for name, value in attributes_of(model).items() if name not in ours}
    state = {
        "model": encode.attributes(type(model).__name__, own),
        "agents": encode_agents(encode),
        "spaces": [encode_space(encode, space) for space in engine.spaces],
        "mail": encode.attributes("mail", vars(queue_of(engine).backlog())),
        "rows": encode_rows(encode, run, beside),
        "subscriptions": [
            encode.attributes("A subscription's", each.arguments | {"seen": each.seen})
            for each in encode.subscriptions
        ],
        "random": {
            "model": state_of(engine.streams.model),
            "shuffle": engine.schedule.shuffle_drawn,
        },
    }
    for key, places in _owners(engine, run).items():
        state[key] = encode.attributes(key, {name: getattr(*at) for name, at in places.items()})
    encode.finish()
    return state | {"nodes": encode.nodes, "locked": encode.arrays.locked}


def decode_state(
    decode: Decoder,
    run: Run,
    state: Json,
    beside: Folder | None,
    is_reseeded: bool,
    blank_subscription: Callable[[], object],
) -> None:
    """Fill a model that has just been made."""
    engine = decode.engine
    model = engine.model
    decode.subscriptions += [blank_subscription() for _ in state["subscriptions"]]
    revive_agents(decode, state["agents"], not is_reseeded)
    for stored in state["spaces"]:
        revive_space(decode, stored)
    decode.fill(state.get("locked", []))
    decode_agents(decode, state["agents"])
    for space, stored in zip(engine.spaces, state["spaces"], strict=True):
        decode_space(decode, space, stored)
    decode.set_attributes(model, state["model"])
    for each in decode.made:
        if isinstance(each, LanguageModel):
            find_key(each)
    for key, places in _owners(engine, run).items():
        for name, value in state[key].items():
            setattr(*places[name], decode(value))
    if not is_reseeded:
        set_state(engine.streams.model, state["random"]["model"])
        engine.schedule.shuffle_drawn = state["random"]["shuffle"]
    backlog = Backlog(**{name: decode(value) for name, value in state["mail"].items()})
    if backlog.next_id or backlog.sent:
        queue_of(engine).restore(backlog)
        queue_of(engine).in_use = True
    engine.control.needs_attention = engine.control.paused
    decode_rows(decode, run, state["rows"], beside)
    for subscription, stored in zip(decode.subscriptions, state["subscriptions"], strict=True):
        subscription.__init__(engine, **{name: decode(each) for name, each in stored.items()})
        subscription.is_models_own = True
        run.subscriptions.append(subscription)
