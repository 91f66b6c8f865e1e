"""The model's own async hooks under "event". A round lasts while one has tasks under way."""

import asyncio
from typing import Any

from hubbub.messaging.branches import BRANCH, Branch, RoundTiming, Timing, branching
from hubbub.messaging.calls import CALL, Call, Strand
from hubbub.messaging.message import Mail, Party
from hubbub.messaging.ordering import Ordering
from hubbub.messaging.overlap import Overlap
from hubbub.messaging.queue import MailQueue


class Gatherings(Overlap):
    def finish(self, hook: object) -> object:
        following: Any = self._follow(hook)
        try:
            return self._engine.control.waiter.finish(following)
        finally:
            if following.cr_frame is None and asyncio.iscoroutine(hook):
                hook.close()  # if it never began, Python would warn
            self.end_round()  # if Ctrl-C found the loop stuck

    async def _follow(self, hook: Any) -> object:
        root, call = _Root(self), Call(self, None)
        root.task = asyncio.current_task()
        self.calls, self._strands[None] = [call], Strand(root=root)
        CALL.set(call)
        BRANCH.set(root)
        try:
            with branching():
                return await (root.watch(hook) if asyncio.iscoroutine(hook) else hook)
        finally:
            self.end_round()
            call.is_over = True

    def begin_round(self) -> None:
        queue = self._queue
        if not (queue.overlap or self.calls[0].is_over):
            queue.overlap, queue.is_plain = self, False
            self.first_id, self.is_in_round = queue.next_id, True
            self._engine.ordering = self.ordering = Ordering(self._schedule.store, self._caller, 1)
            self.ordering.share_out([0])

    def end_round(self) -> None:
        if self.is_in_round:
            self._queue.overlap = None
            super().end_round()

    async def request(
        self, source: Party, to: object, content: object, timeout: float | None
    ) -> Mail:
        return await MailQueue.request(self._queue, source, to, content, timeout)


class _Root(Branch):
    def __init__(self, gatherings: Gatherings) -> None:
        super().__init__()
        self._gatherings, self.round = gatherings, RoundTiming()

    def launch(self, child: Branch) -> None:
        self._gatherings.begin_round()
        super().launch(child)

    def resume(self) -> None:
        if not self.children:
            self._gatherings.end_round()
            self.timing = Timing.PROMPT
