"""The built-in llama-server workload."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http import HTTPStatus

from .errors import WorkloadError
from .events import Gap
from .llama_client import LlamaClient, Reply, expect_success
from .process_tree import find_listeners
from .prompts import Limits, new_tokens, plan_rounds, prompt_text
from .workload import DEFAULT_TIMEOUT_SECONDS, Server

_DEFAULT_BATCH = 2048
_DEFAULT_UBATCH = 512
_HEALTH_TIMEOUT_SECONDS = 5.0
_COMPLETION = "/completion"
_ASCII_GRAMMAR = "root ::= [ -~]*"


@dataclass(frozen=True)
class Exercise:
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    name: str = "exercise"
    answers: list[str] = field(default_factory=list)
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
            client = LlamaClient(listener, self.timeout)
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
        completer = _Completer(client, new_tokens(limits))
        if max(map(max, rounds)) <= limits.ubatch:
            detail = "no prompt could span two ubatches; raise the server's -c or lower its -ub"
            server.gaps.append(Gap("workload", detail))
        for number, lengths in enumerate(rounds, start=1):
            if server.interrupted.is_set():
                raise WorkloadError("it was interrupted")
            sizes = ", ".join(map(str, lengths))
            server.progress.say(f"round {number} of {len(rounds)}: prompts of {sizes} tokens")
            prompts = [
                _tokenize(client, len(self.answers) + index, length)
                for index, length in enumerate(lengths)
            ]
            self.answers.extend(completer.complete(prompts))


def _read_limits(client: LlamaClient) -> Limits:
    properties = client.call("/props")
    option = client.options.get
    batch = int(option("LLAMA_ARG_BATCH", "-b", "--batch-size") or _DEFAULT_BATCH)
    ubatch = int(option("LLAMA_ARG_UBATCH", "-ub", "--ubatch-size") or _DEFAULT_UBATCH) or batch
    context = int(properties["default_generation_settings"]["n_ctx"])
    if context <= 0:
        raise ValueError("a router has no context of its own")
    return Limits(context, max(1, int(properties["total_slots"])), min(batch, ubatch))


def _tokenize(client: LlamaClient, number: int, length: int) -> list[int]:
    body = {"content": prompt_text(number, length), "add_special": True}
    return list(client.call("/tokenize", body)["tokens"][:length])


class _Completer:
    def __init__(self, client: LlamaClient, tokens: int) -> None:
        self._client = client
        self._settings: dict[str, object] = {
            "n_predict": tokens,
            "temperature": 0,
            "ignore_eos": True,
            "cache_prompt": False,
        }

    def complete(self, prompts: list[list[int]]) -> list[str]:
        """The prompts go in one request, so the server batches them the same way in every run."""
        reply = self._send(prompts)
        # Some builds fail on an answer that is not UTF-8, which a random model readily gives.
        if reply.status == HTTPStatus.INTERNAL_SERVER_ERROR and "parse" in str(reply.body):
            self._settings["grammar"] = _ASCII_GRAMMAR
            reply = self._send(prompts)
        if reply.status == HTTPStatus.BAD_REQUEST:  # It takes one prompt a request.
            with ThreadPoolExecutor(len(prompts)) as pool:
                results = [
                    expect_success(_COMPLETION, one) for one in pool.map(self._send, prompts)
                ]
        else:
            body = expect_success(_COMPLETION, reply)
            results = body if isinstance(body, list) else [body]
        return [one["content"] for one in sorted(results, key=lambda one: one.get("index", 0))]

    def _send(self, prompt: object) -> Reply:
        return self._client.request(_COMPLETION, {"prompt": prompt, **self._settings})
