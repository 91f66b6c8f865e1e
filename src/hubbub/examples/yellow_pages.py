"""Clients find who can add or subtract by asking a directory: yellow pages.

Nobody knows a provider's name in advance. Providers register a service, and a client searches for
it and then asks one of those found. So the population can change: after each shift the clients
and the oldest provider leave, and others join. The directory never offers one who has left.
"""

import operator

import hubbub as hb
from hubbub.patterns import Acl, Directory, DirectoryUser

SERVICES = {"add": operator.add, "subtract": operator.sub}


class Errand(hb.Event):
    service: str
    a: int
    b: int
    provider: str | None = None
    result: int | None = None


class Provider(DirectoryUser):
    service: str

    def setup(self) -> None:
        self.register(self.service)

    def on_request(self, message: hb.Message[Acl]) -> None:
        self.answer(message, "inform", SERVICES[self.service](*message.content.content))


class Client(DirectoryUser):
    service: str
    numbers: tuple[int, int] = (0, 0)

    def setup(self) -> None:
        self.numbers = self.random.randint(0, 99), self.random.randint(0, 99)
        self.send(self, "begin", delay=1)  # by then, new providers have registered

    @hb.on("begin")
    def begin(self, message: hb.Message[str]) -> None:
        self.search(self.service)

    def found(self, service: str, providers: list[str]) -> None:
        if providers:
            self.tell(self.random.choice(providers), Acl("request", self.numbers))
        else:
            self.leave(Errand(service, *self.numbers))

    def on_inform(self, message: hb.Message[Acl]) -> None:
        self.leave(Errand(self.service, *self.numbers, message.sender, message.content.content))

    def leave(self, errand: Errand) -> None:
        self.send(hb.ENV, errand)
        self.remove()


class YellowPages(hb.Model):
    providers: int = hb.param(3, low=1, high=1000, doc="Providers at any time")
    clients: int = hb.param(3, low=1, high=10_000, doc="Clients in a shift")
    shifts: int = hb.param(3, low=1, high=1000, doc="Shifts in the first run")

    shift: int = 0
    hired: int = 0
    waiting: int = 0
    served: int = 0
    unserved: int = 0

    def setup(self) -> None:
        self.add(Directory(), name="directory")
        self.next_shift()

    def next_shift(self) -> None:
        """Call this between runs, too: the next run takes up the newcomers."""
        self.shift += 1
        print(f"shift {self.shift}")
        for oldest in list(self.agents.of(Provider))[:1]:
            print(f"  {oldest.name} leaves, and tells nobody")
            oldest.remove()
        while len(self.agents.of(Provider)) < self.providers:
            service = list(SERVICES)[self.hired % len(SERVICES)]
            self.hired += 1
            provider = self.add(Provider(service=service), name=f"provider{self.hired}")
            print(f"  {provider.name} offers to {service}")
        wanted = [*SERVICES, "multiply"]  # which nobody offers
        self.add_many(Client, self.clients, service=[wanted[n % 3] for n in range(self.clients)])
        self.waiting += self.clients

    @hb.on(Errand)
    def note(self, message: hb.Message[Errand]) -> None:
        self.log(errand := message.content)
        answer = f"{errand.provider} says {errand.result}" if errand.provider else "nobody can"
        print(f"  {message.sender} wants to {errand.service} {errand.a} and {errand.b}: {answer}")
        self.served += errand.provider is not None
        self.unserved += errand.provider is None
        self.waiting -= 1
        if not self.waiting and self.shift < self.shifts:
            self.next_shift()

    @hb.metric
    def answered(self) -> int:
        return self.served

    @hb.metric
    def unanswered(self) -> int:
        return self.unserved
