"""A director, a manager and a designer see a project through: a role-activity workflow.

The workflow says what each role does, and not who does it or when. An activity is one role's own
work. An interaction needs both of its roles ready, so it is what keeps them in step. Everything
else may happen in any order, and since work takes a random time here, it does.
"""

import hubbub as hb
from hubbub.patterns import Case, Fork, Interaction, Performer, Repeat, Start, Workflow

Facts = dict[str, object]

PROJECT = Workflow(
    director=[Start("manager"), Interaction("agree_terms"), Interaction("report")],
    manager=[
        Interaction("agree_terms"),
        Start("designer"),
        Interaction("brief"),
        Interaction("send_estimate"),
        "make_plan",
        Interaction("send_plan"),
        Interaction("deliver"),
        "debrief",
        Interaction("report"),
    ],
    designer=[
        Interaction("brief"),
        Fork(["pick_method"], [Interaction("send_estimate"), Interaction("send_plan")]),
        Repeat(["design"], until="check"),
        Interaction("deliver"),
    ],
)


class Employee(Performer["DesignProject"]):
    def setup(self) -> None:
        self.take_role(self.name)

    def duration(self, activity: str) -> float:
        return self.random.randint(1, self.model.slowest)

    def say(self, text: str) -> None:
        print(f"time {self.model.time:g}: the {self.name} {text}")


class Director(Employee):
    def agree_terms(self, facts: Facts) -> None:
        self.say("agrees terms with the manager")


class Manager(Employee):
    def brief(self, facts: Facts) -> None:
        self.say("briefs the designer")

    def make_plan(self, facts: Facts) -> None:
        self.say(f"plans for {facts['send_estimate']} days")

    def send_plan(self, facts: Facts) -> None:
        self.say("hands over the plan")

    def debrief(self, facts: Facts) -> None:
        self.say(f"debriefs on draft {facts['deliver']}")

    def report(self, facts: Facts) -> None:
        self.say("reports to the director")


class Designer(Employee):
    drafts: int = 0

    def pick_method(self, facts: Facts) -> str:
        self.say(f"picks the {(method := self.random.choice(['top-down', 'bottom-up']))} method")
        return method

    def send_estimate(self, facts: Facts) -> int:
        self.say(f"estimates {(days := self.random.randint(5, 20))} days")
        return days

    def design(self, facts: Facts) -> None:
        self.drafts += 1
        self.say(f"makes draft {self.drafts}, {facts['pick_method']}")

    def check(self, facts: Facts) -> bool:
        passed = self.drafts > self.model.failed_checks
        self.say(f"checks it: {'passed' if passed else 'failed'}")
        return passed

    def deliver(self, facts: Facts) -> int:
        self.say(f"delivers draft {self.drafts}")
        return self.drafts


class Project(Case):
    def finished(self) -> None:
        print("the project is finished")

    def stuck(self, waits: list[str]) -> None:
        print("the project is stuck:", *waits, sep="\n  ")


class DesignProject(hb.Model):
    failed_checks: int = hb.param(2, low=0, high=1000, doc="Checks that fail before one passes")
    slowest: int = hb.param(3, low=1, high=50, doc="The most steps that a piece of work takes")
    has_designer: bool = hb.param(True, doc="Without one, the workflow says who waits for what")

    def setup(self) -> None:
        self.add(Director(), name="director")
        self.add(Manager(), name="manager")
        if self.has_designer:
            self.add(Designer(), name="designer")
        self.project = self.add(Project(workflow=PROJECT), name="project")

    @hb.metric
    def designs(self) -> int:
        return self.project.history.count("design")

    @hb.metric
    def finished(self) -> bool:
        return self.project.state == "finished"
