"""The built-in llama-server workload."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, NamedTuple

from ...errors import WorkloadError
from ...process_tree import find_listeners, is_shared
from ...trace.events import Gap, GapKind
from ..workload import INTERRUPTED, PROBE_SECONDS, Server, Workload
from .client import LlamaClient, Reply
from .options import BATCH, EMBEDDINGS, UBATCH
from .prompts import Capacity, new_tokens, plan_rounds, prompt_text

_DEFAULT_BATCH = 2048
_DEFAULT_UBATCH = 512
_SHOWN_NUMBERS = 4

Prompts = list[list[int]]


class Answer(NamedTuple):
    prompt_tokens: int
    text: str
    numbers: str
    """All that the server computed besides: the tokens' probabilities, or the whole embedding."""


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
        capacity = _read_capacity(client)
        rounds = plan_rounds(capacity)
        settings: dict[str, object] = {
            "n_predict": new_tokens(capacity),
            "n_probs": int(self.with_probabilities),
            "temperature": 0,
            "ignore_eos": True,
            "cache_prompt": False,
        }
        if max(map(max, rounds)) <= capacity.ubatch:
            detail = "no prompt could span two ubatches; raise the server's -c or lower its -ub"
            server.gaps.append(Gap(GapKind.WORKLOAD, detail))
        for number, lengths in enumerate(rounds, start=1):
            if server.interrupted.is_set():
                raise WorkloadError(INTERRUPTED)
            sizes = ", ".join(map(str, lengths))
            server.progress.say(f"round {number} of {len(rounds)}: prompts of {sizes} tokens")
            prompts = [_tokenize(client, *one) for one in enumerate(lengths, len(self.answers))]
            if client.options.is_on(EMBEDDINGS):
                self.answers += _embed(client, prompts, capacity.ubatch)
            else:
                self.answers += _complete(client, prompts, settings)


def _read_capacity(client: LlamaClient) -> Capacity:
    properties = client.request("/props").json()
    batch = client.options.number(BATCH, _DEFAULT_BATCH)
    ubatch = client.options.number(UBATCH, _DEFAULT_UBATCH) or batch
    context = int(properties["default_generation_settings"]["n_ctx"])
    if context <= 0:
        raise ValueError("a router has no context of its own")
    return Capacity(context, max(1, int(properties["total_slots"])), min(batch, ubatch))


def _tokenize(client: LlamaClient, number: int, length: int) -> list[int]:
    body = {"content": prompt_text(number, length), "add_special": True}
    return list(client.request("/tokenize", body).json()["tokens"][:length])


def _complete(client: LlamaClient, prompts: Prompts, settings: dict[str, object]) -> list[Answer]:
    """Completes the prompts in one request, so the server batches them alike in every run."""

    def send(prompt: object) -> Reply:
        return client.request("/completion", {"prompt": prompt, **settings})

    reply = send(prompts)
    # Some builds fail on an answer that is not UTF-8, which a random model readily gives.
    if reply.status == HTTPStatus.INTERNAL_SERVER_ERROR and b"parse" in reply.data:
        settings["grammar"] = "root ::= [ -~]*"
        reply = send(prompts)
    if reply.status == HTTPStatus.BAD_REQUEST:  # It takes one prompt a request.
        with ThreadPoolExecutor(len(prompts)) as pool:
            results = [one.json() for one in pool.map(send, prompts)]
    else:
        results = _in_order(reply.json())
    return [
        Answer(len(prompt), one["content"], repr(one.get("completion_probabilities")))
        for prompt, one in zip(prompts, results, strict=True)
    ]


def _embed(client: LlamaClient, prompts: Prompts, ubatch: int) -> list[Answer]:
    reply = client.request("/embedding", {"input": prompts})
    # With most kinds of pooling, a prompt has to fit one ubatch.
    if reply.status != HTTPStatus.OK and max(map(len, prompts)) > ubatch:
        return _embed(client, [prompt[:ubatch] for prompt in prompts], ubatch)
    return [
        Answer(len(prompt), _abridge(one["embedding"][-1]), repr(one["embedding"]))
        for prompt, one in zip(prompts, _in_order(reply.json()), strict=True)
    ]


def _in_order(body: Any) -> list[Any]:
    return sorted(body if isinstance(body, list) else [body], key=lambda one: one.get("index", 0))


def _abridge(vector: list[float | None]) -> str:
    """An embedding's first numbers. The server sends null for one that is not finite."""
    shown = ("nan" if one is None else f"{one:.4f}" for one in vector[:_SHOWN_NUMBERS])
    return f"[{', '.join(shown)}, ...]"
