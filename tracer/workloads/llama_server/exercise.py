"""The built-in llama-server workload."""

from dataclasses import dataclass, field
from http import HTTPStatus

from ...errors import WorkloadError
from ...process_tree import find_listeners
from ...trace.events import Gap, GapKind
from ..workload import DEFAULT_TIMEOUT_SECONDS, INTERRUPTED, Server
from .client import LlamaClient
from .options import BATCH, EMBEDDINGS, UBATCH
from .prompts import Limits, new_tokens, plan_rounds, prompt_text
from .requests import Answer, Completer, Embedder

_DEFAULT_BATCH = 2048
_DEFAULT_UBATCH = 512
_HEALTH_TIMEOUT_SECONDS = 5.0


@dataclass(frozen=True)
class Exercise:
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    name: str = "exercise"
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
            if listener.shared:
                raise WorkloadError(
                    f"another process also listens on port {listener.port}; "
                    "give the server a free one with --port"
                )
            client = LlamaClient(listener, self.timeout, server.interrupted)
            try:
                statuses.append(client.request("/health", timeout=_HEALTH_TIMEOUT_SECONDS).status)
            except WorkloadError:
                return None
            if statuses[-1] == HTTPStatus.OK:
                return client
        if statuses and all(status == HTTPStatus.NOT_FOUND for status in statuses):
            raise WorkloadError("the program has no /health; use --ready and --drive")
        return None

    def _send_rounds(self, server: Server, client: LlamaClient) -> None:
        limits = _read_limits(client)
        rounds = plan_rounds(limits)
        sender = self._choose_sender(client, limits)
        if max(map(max, rounds)) <= limits.ubatch:
            detail = "no prompt could span two ubatches; raise the server's -c or lower its -ub"
            server.gaps.append(Gap(GapKind.WORKLOAD, detail))
        for number, lengths in enumerate(rounds, start=1):
            if server.interrupted.is_set():
                raise WorkloadError(INTERRUPTED)
            sizes = ", ".join(map(str, lengths))
            server.progress.say(f"round {number} of {len(rounds)}: prompts of {sizes} tokens")
            prompts = [
                _tokenize(client, len(self.answers) + index, length)
                for index, length in enumerate(lengths)
            ]
            self.answers.extend(sender.answer(prompts))

    def _choose_sender(self, client: LlamaClient, limits: Limits) -> Completer | Embedder:
        if client.options.is_on(EMBEDDINGS):
            return Embedder(client, limits.ubatch)
        return Completer(client, new_tokens(limits), self.with_probabilities)


def _read_limits(client: LlamaClient) -> Limits:
    properties = client.call("/props")
    batch = client.options.number(BATCH, _DEFAULT_BATCH)
    ubatch = client.options.number(UBATCH, _DEFAULT_UBATCH) or batch
    context = int(properties["default_generation_settings"]["n_ctx"])
    if context <= 0:
        raise ValueError("a router has no context of its own")
    return Limits(context, max(1, int(properties["total_slots"])), min(batch, ubatch))


def _tokenize(client: LlamaClient, number: int, length: int) -> list[int]:
    body = {"content": prompt_text(number, length), "add_special": True}
    return list(client.call("/tokenize", body)["tokens"][:length])
