"""What is kept of a call. Together these are a row of the store."""

from typing import NamedTuple

OK = "ok"
FAILED = "failed"  # the text describes the error
CANCELLED = "cancelled"  # the text has the seconds into its turn at which the caller gave up
REFUSED, CUT_SHORT, MALFORMED = "refused", "cut short", "malformed"


class Entry(NamedTuple):
    """A call. The digest is its key, and the rest is for people."""

    digest: str
    seed: str
    container: str
    step: int
    agent: str
    function: str
    request: str


class Answer(NamedTuple):
    outcome: str
    text: str
    prompt_tokens: int = 0
    completion_tokens: int = 0
    wall_time: float = 0.0  # when it arrived, which orders a replay
    code: str = ""  # a checksum of the function that gave it, or of the server's address

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens
