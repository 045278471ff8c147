"""The built-in llama-server workload.

It sends four rounds: short prompts, prompts that span several ubatches, a mix, and one long prompt
alone. features.py adds a round for each feature that the server has on. It talks only to a socket
of the traced process, since another server's answers would leave this one idle and clean.
"""

from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus

from ...errors import WorkloadError
from ...process_tree import find_listeners, is_shared
from ...trace.events import Gap, GapKind
from ..workload import INTERRUPTED, PROBE_SECONDS, Server, Workload
from .client import LlamaClient
from .features import Round, feature_rounds
from .options import BATCH, EMBEDDINGS, UBATCH
from .prompts import Capacity, plan_rounds
from .session import Answer, Session

_DEFAULT_BATCH = 2048
_DEFAULT_UBATCH = 512


@dataclass
class Exercise(Workload):
    name = "exercise"
    timeout: float
    with_probabilities: bool = False
    answers: list[Answer] = field(default_factory=list)
    """Filled by `run`, in the order of the prompts. They go into no trace."""

    def run(self, server: Server) -> None:
        client = server.wait_until(
            "the server was listening and healthy", lambda: self._find_server(server), self.timeout
        )
        try:
            self._send_rounds(server, client)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise WorkloadError(
                "the program does not answer as a llama-server with a model does; "
                "use --ready and --drive"
            ) from error

    def _find_server(self, server: Server) -> LlamaClient | None:
        statuses = []
        for listener in find_listeners(server.pid):
            if is_shared(listener, server.pid):
                raise WorkloadError(
                    f"another process also listens on port {listener.port}; "
                    "give the server a free one with --port"
                )
            client = LlamaClient(listener, self.timeout, server.interrupted)
            try:
                statuses.append(client.request("/health", timeout=PROBE_SECONDS).status)
            except WorkloadError:
                return None
            if statuses[-1] == HTTPStatus.OK:
                return client
        if set(statuses) == {HTTPStatus.NOT_FOUND}:
            raise WorkloadError("the program has no /health; use --ready and --drive")
        return None

    def _send_rounds(self, server: Server, client: LlamaClient) -> None:
        session = Session(client, _read_capacity(client), self.answers, self.with_probabilities)
        rounds = plan_rounds(session.capacity)
        if max(map(max, rounds)) <= session.capacity.ubatch:
            detail = "no prompt could span two ubatches; raise the server's -c or lower its -ub"
            server.gaps.append(Gap(GapKind.WORKLOAD, detail))
        steps: list[Round] = [
            (f"prompts of {', '.join(map(str, lengths))} tokens", partial(_send, lengths))
            for lengths in rounds
        ]
        steps += feature_rounds(client.options)
        for number, (title, step) in enumerate(steps, start=1):
            if server.interrupted.is_set():
                raise WorkloadError(INTERRUPTED)
            server.progress.say(f"round {number} of {len(steps)}: {title}")
            if untested := step(session):
                server.gaps.append(Gap(GapKind.WORKLOAD, untested))


def _send(lengths: list[int], session: Session) -> None:
    if session.client.options.is_on(EMBEDDINGS):
        session.embed(session.prompts(lengths))
    else:
        session.complete(session.prompts(lengths))


def _read_capacity(client: LlamaClient) -> Capacity:
    properties = client.request("/props").json()
    batch = client.options.number(BATCH, _DEFAULT_BATCH)
    ubatch = client.options.number(UBATCH, _DEFAULT_UBATCH) or batch
    context = int(properties["default_generation_settings"]["n_ctx"])
    if context <= 0:
        raise ValueError("a router has no context of its own")
    return Capacity(context, max(1, int(properties["total_slots"])), min(batch, ubatch))
