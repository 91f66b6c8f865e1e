"""Two agents greet each other and leave: the whole life of an agent.

`setup` runs before step 1, and what it sends arrives in step 1. Nobody answers, so step 2 brings
no mail and `idle` runs in place of `receive`. Both leave there, and an empty model stops.
"""

import hubbub as hb


class Greeter(hb.Agent["Hello"]):
    friend: str

    def setup(self) -> None:
        print(f"{self.name} greets {self.friend}")
        self.send(self.friend, self.model.greeting)

    def receive(self, message: hb.Message[str]) -> None:
        print(f"{self.name} hears {message.content!r} from {message.sender}")

    def idle(self) -> None:
        print(f"{self.name} has no mail and leaves")
        self.remove()


class Hello(hb.Model):
    greeting: str = hb.param("hello", doc="What each one says")

    def setup(self) -> None:
        self.add(Greeter(friend="bob"), name="ann")
        self.add(Greeter(friend="ann"), name="bob")

    @hb.metric
    def present(self) -> int:
        return len(self.agents)
