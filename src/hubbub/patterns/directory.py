"""Yellow pages: an agent that knows who provides which service."""

from typing import Any, ClassVar

import hubbub as hb
from hubbub.patterns.acl import Acl, AclAgent
from hubbub.patterns.acl import Performative as Act
from hubbub.patterns.common import M, PatternError, alarm_after, time_in

PROTOCOL = "fipa-request"
ONTOLOGY = "directory"


class SearchDeadline(hb.Event):
    conversation: str


class Directory(AclAgent[M]):
    """Takes a `request` whose content is ("register" or "deregister" or "search", service).

    A search gets an `inform` with the providers' names. The other two get one only if they
    have a `reply_with`, so that a provider can leave at once. Doing either twice is harmless.
    """

    # For each service, its providers' names and ids. One from elsewhere has no id here.
    _services: dict[str, dict[str, int | None]] = {}

    def providers(self, service: str) -> list[str]:
        """Who has registered a service and is still there, in order of name."""
        entries = self._services.get(service, {})
        return sorted(name for name, id in entries.items() if self._is_there(name, id))

    def on_request(self, message: hb.Message[Acl]) -> None:
        """Serve a request: past its `reply_by` with `refuse`, if malformed `not-understood`."""
        acl, sender = message.content, message.sender
        if acl.reply_by is not None and self.model.time > acl.reply_by:
            self.answer(message, Act.REFUSE, "the deadline has passed")
            return
        match acl.content:
            case ("search", str(service)):
                names = self.providers(service)
                if service in self._services:  # forget those who have left
                    self._services[service] = {n: self._services[service][n] for n in names}
                self.answer(message, Act.INFORM, names)
                return
            case ("register", str(service)):
                id = None if "@" in sender else getattr(message.source, "id", None)
                self._services.setdefault(service, {})[sender] = id
            case ("deregister", str(service)):
                self._services.get(service, {}).pop(sender, None)
            case _:
                reason = 'expected ("register" or "deregister" or "search", service)'
                self._not_understood(message, reason)
                return
        if acl.reply_with is not None:
            self.answer(message, Act.INFORM, "done")

    def _is_there(self, name: str, id: int | None) -> bool:
        try:
            return id is None or self.model.agents[name].id == id  # a name can be given again
        except KeyError:
            return False


class DirectoryUser(AclAgent[M]):
    """Registers with a `Directory` and searches it, by mail."""

    directory: ClassVar[str] = "directory"  # the name of the agent to ask
    _searches: dict[str, tuple[str, int]] = {}  # each one's service and timer

    def register(self, service: str) -> None:
        """Be listed for a service, until `deregister` or removal."""
        self._ask("register", service)

    def deregister(self, service: str) -> None:
        """Be listed no longer."""
        self._ask("deregister", service)

    def search(self, service: str, deadline: float = 10) -> None:
        """Ask who provides a service. `found` runs once, with nobody if no answer is in time."""
        reply_by, id = time_in(self, deadline, "deadline"), self.new_conversation()
        self._ask("search", service, conversation_id=id, reply_with=id, reply_by=reply_by)
        self._searches[id] = service, alarm_after(self, reply_by, SearchDeadline(id))

    def found(self, service: str, providers: list[str]) -> Any:
        """Hook: the answer to a `search`, in order of name."""

    def receive_acl(self, message: hb.Message[Acl]) -> Any:
        acl = message.content
        endings = Act.INFORM, Act.REFUSE, Act.FAILURE, Act.NOT_UNDERSTOOD
        if acl.ontology != ONTOLOGY or acl.performative not in endings:
            return super().receive_acl(message)
        is_list = acl.performative == Act.INFORM and isinstance(acl.content, list)
        return self._end_search(acl.conversation_id or "", acl.content if is_list else [])

    @hb.on(SearchDeadline)
    def _search_deadline(self, message: hb.Message[SearchDeadline]) -> object:
        return self._end_search(message.content.conversation, [])

    def _end_search(self, id: str, providers: list[str]) -> object:
        if id not in self._searches:
            return None
        service, timer = self._searches.pop(id)
        self.cancel(timer)
        return self.found(service, providers)

    def _ask(self, verb: str, service: str, **fields: Any) -> None:
        if not isinstance(service, str):
            raise PatternError(f"{verb} takes the name of one service, not {service!r}.")
        request = Acl(Act.REQUEST, (verb, service), PROTOCOL, ontology=ONTOLOGY, **fields)
        try:
            self.tell(self.directory, request)
        except KeyError:
            raise PatternError(
                f"There is no agent named {self.directory!r} for {self.name} to ask. "
                f"Call model.add(Directory(), name={self.directory!r}) first."
            ) from None
