"""FIPA ACL messages, and an agent that answers them."""

import dataclasses
import difflib
import enum
import numbers
from typing import Any

import hubbub as hb
from hubbub.patterns.common import M, PatternError


class Performative(enum.StrEnum):
    """The 22 communicative acts of FIPA. Each equals its text, as in "accept-proposal"."""

    ACCEPT_PROPOSAL = "accept-proposal"
    AGREE = "agree"
    CANCEL = "cancel"
    CFP = "cfp"
    CONFIRM = "confirm"
    DISCONFIRM = "disconfirm"
    FAILURE = "failure"
    INFORM = "inform"
    INFORM_IF = "inform-if"
    INFORM_REF = "inform-ref"
    NOT_UNDERSTOOD = "not-understood"
    PROPAGATE = "propagate"
    PROPOSE = "propose"
    PROXY = "proxy"
    QUERY_IF = "query-if"
    QUERY_REF = "query-ref"
    REFUSE = "refuse"
    REJECT_PROPOSAL = "reject-proposal"
    REQUEST = "request"
    REQUEST_WHEN = "request-when"
    REQUEST_WHENEVER = "request-whenever"
    SUBSCRIBE = "subscribe"


_TEXTS = ("protocol", "conversation_id", "reply_with", "in_reply_to", "language", "ontology")


class Acl(hb.Event):
    """The content of a FIPA message. Sender and receiver are on the `hb.Message` around it.

    The performative may be given as text. `reply_by` is a time of the model. An unknown
    performative, or a field of the wrong type, raises.
    """

    performative: Performative | str
    content: Any = None
    protocol: str | None = None
    conversation_id: str | None = None
    reply_with: str | None = None
    in_reply_to: str | None = None
    reply_by: float | None = None
    language: str | None = None
    ontology: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "performative", _performative(self.performative))
        for name in _TEXTS:
            if not isinstance(value := getattr(self, name), str | None):
                raise PatternError(f"An Acl's {name} must be text or None, not {value!r}.")
        due = self.reply_by
        if due is not None and not (isinstance(due, numbers.Real) and abs(due) < float("inf")):
            raise PatternError(
                f"An Acl's reply_by must be a time, such as self.model.time + 5, not {due!r}."
            )

    def __repr__(self) -> str:
        content = "" if self.content is None else f" {self.content!r}"
        fields = "".join(
            f" :{field.name.replace('_', '-')} {value}"
            for field in dataclasses.fields(self)[2:]
            if (value := getattr(self, field.name)) is not None
        )
        return f"({self.performative}{content}{fields})"

    def response(self, performative: str, content: object = None, **fields: Any) -> "Acl":
        """An answer in the same protocol, conversation, language and ontology."""
        fields = {"in_reply_to": self.reply_with, "reply_with": None, "reply_by": None, **fields}
        return dataclasses.replace(self, performative=performative, content=content, **fields)


def _performative(given: object) -> Performative:
    text = str(given).strip().lower().replace("_", "-")
    try:
        return Performative(text)
    except ValueError:
        near = difflib.get_close_matches(text, Performative, n=1)
        cure = f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(Performative)}."
        raise PatternError(f"There is no performative {given!r}. {cure}") from None


class AclAgent(hb.Agent[M]):
    """Hands each `Acl` to the method named for its performative: `on_inform`, `on_query_ref`...

    With no such method the sender gets `not-understood`, which is itself never answered.
    """

    _conversations: int = 0

    def new_conversation(self) -> str:
        """A conversation id that no other agent of the model makes."""
        self._conversations += 1
        return f"{self.name}/{self._conversations}"

    def tell(self, to: object, acl: Acl, delay: float = 0) -> int:
        """`send`, with the message's conversation set to the Acl's."""
        if not isinstance(acl, Acl):
            raise PatternError(f'tell takes an Acl, such as Acl("inform", {acl!r}). Or use send.')
        return self.send(to, acl, delay, acl.conversation_id)

    def answer(
        self, message: hb.Message[Acl], performative: str, content: object = None, **fields: object
    ) -> int:
        """Reply with `message.content.response(...)`."""
        return self.reply(message, message.content.response(performative, content, **fields))

    @hb.on(Acl)
    def receive_acl(self, message: hb.Message[Acl]) -> Any:
        """A protocol overrides this, takes what is its own and passes the rest to `super()`."""
        performative = message.content.performative
        if method := getattr(self, f"on_{performative.replace('-', '_')}", None):
            return method(message)
        return self._not_understood(message, f"{self.name} takes no {performative}")

    def _not_understood(self, message: hb.Message[Acl], reason: str) -> None:
        if message.content.performative != Performative.NOT_UNDERSTOOD:
            self.answer(message, Performative.NOT_UNDERSTOOD, reason)
