"""A model's whole state. What is stored here is all that a run's future depends on."""

from collections.abc import Callable
from typing import Any

from hubbub.checkpoints.agents import decode_agents, encode_agents, revive_agents
from hubbub.checkpoints.decoder import Decoder
from hubbub.checkpoints.encoder import Encoder, attributes_of
from hubbub.checkpoints.rows import decode_rows, encode_rows
from hubbub.checkpoints.spaces import decode_space, encode_space, revive_space
from hubbub.data.storage import Folder
from hubbub.messaging.bus import Backlog

# What is stored as it is: for each name in the file, its owner's attribute.
_ENGINE = {name: name for name in ("steps", "time", "first_newborn", "awaiting_setup")}
_ENGINE |= {"inputs": "input_files"}
_RUNNER = {name: f"_{name}" for name in ("setup_began", "setup_ended", "started")}
_RUNNER |= {"unfinished_steps": "unfinished_steps"}
_BUS = {name: f"_{name}" for name in ("dead", "dead_count", "has_warned", "outside_id", "paused")}
_MODEL = {"first_parameters": "_first_parameters", "branches": "_branches"}
MODELS_OWN = frozenset({
    "_engine", "_collector", "_archive", "_runner", "_agents", "_guarded", "_classes",
    "_has_own_seed", *_MODEL.values(),
})  # fmt: skip


def _owners(model: Any) -> dict[str, tuple[Any, dict[str, str]]]:
    return {
        "engine": (model._engine, _ENGINE),
        "runner": (model._runner, _RUNNER),
        "bus": (model._engine.bus, _BUS),
        "history": (model, _MODEL),
    }


def encode_state(encode: Encoder, options: Any, beside: Folder | None) -> dict[str, Any]:
    engine = encode.engine
    model, ours = engine.model, {*MODELS_OWN, *options}
    own = {name: value for name, value in attributes_of(model).items() if name not in ours}
    state = {
        "model": encode.attributes(type(model).__name__, own),
        "agents": encode_agents(encode),
        "spaces": [encode_space(encode, space) for space in engine.spaces],
        "mail": encode.attributes("mail", vars(engine.bus._backlog())),
        "rows": encode_rows(encode, beside),
        "subscriptions": [
            encode.attributes("A subscription's", each.arguments | {"seen": each.seen})
            for each in encode.subscriptions
        ],
        "random": {"model": engine._model_stream._state, "shuffle": engine.shuffle_drawn},
    }
    for key, (owner, names) in _owners(model).items():
        state[key] = encode.attributes(key, {n: getattr(owner, a) for n, a in names.items()})
    encode.finish()
    return state | {"nodes": encode.nodes, "locked": encode.arrays.locked}


def decode_state(
    decode: Decoder,
    state: dict[str, Any],
    beside: Folder | None,
    is_reseeded: bool,
    blank_subscription: Callable[[], Any],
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
    for key, (owner, names) in _owners(model).items():
        decode.set_attributes(owner, {names[name]: value for name, value in state[key].items()})
    if not is_reseeded:
        engine._model_stream._state = state["random"]["model"]
        engine.shuffle_drawn = state["random"]["shuffle"]
    backlog = Backlog(**{name: decode(value) for name, value in state["mail"].items()})
    if backlog.next_id or backlog.sent:
        engine.bus._restore(backlog)
        engine.bus._in_use = True
    engine.bus._needs_attention = engine.bus._paused
    decode_rows(decode, state["rows"], beside)
    for subscription, stored in zip(decode.subscriptions, state["subscriptions"], strict=True):
        subscription.__init__(engine, **{name: decode(each) for name, each in stored.items()})
        subscription.is_models_own = True
        model._runner.subscriptions.append(subscription)
