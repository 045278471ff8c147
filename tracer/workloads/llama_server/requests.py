"""Sends the built-in workload's prompts, for completion or for embedding."""

from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, NamedTuple

from .client import LlamaClient, Reply, expect_success

_ASCII_GRAMMAR = "root ::= [ -~]*"
_COMPLETION = "/completion"
_EMBEDDING = "/embedding"
_SHOWN_NUMBERS = 4

Prompts = list[list[int]]


class Answer(NamedTuple):
    prompt_tokens: int
    text: str
    numbers: str
    """All that the server computed besides: the tokens' probabilities, or the whole embedding."""


class Completer:
    def __init__(self, client: LlamaClient, tokens: int, with_probabilities: bool) -> None:
        self._client = client
        self._settings: dict[str, object] = {
            "n_predict": tokens,
            "n_probs": int(with_probabilities),
            "temperature": 0,
            "ignore_eos": True,
            "cache_prompt": False,
        }

    def answer(self, prompts: Prompts) -> list[Answer]:
        return [
            Answer(len(prompt), one["content"], repr(one.get("completion_probabilities")))
            for prompt, one in zip(prompts, self._complete(prompts), strict=True)
        ]

    def _complete(self, prompts: Prompts) -> list[Any]:
        """The prompts go in one request, so the server batches them the same way in every run."""
        reply = self._send(prompts)
        # Some builds fail on an answer that is not UTF-8, which a random model readily gives.
        if reply.status == HTTPStatus.INTERNAL_SERVER_ERROR and "parse" in str(reply.body):
            self._settings["grammar"] = _ASCII_GRAMMAR
            reply = self._send(prompts)
        if reply.status == HTTPStatus.BAD_REQUEST:  # It takes one prompt a request.
            with ThreadPoolExecutor(len(prompts)) as pool:
                return [expect_success(_COMPLETION, one) for one in pool.map(self._send, prompts)]
        return _in_order(expect_success(_COMPLETION, reply))

    def _send(self, prompt: object) -> Reply:
        return self._client.request(_COMPLETION, {"prompt": prompt, **self._settings})


class Embedder:
    def __init__(self, client: LlamaClient, ubatch: int) -> None:
        self._client = client
        self._ubatch = ubatch

    def answer(self, prompts: Prompts) -> list[Answer]:
        reply = self._client.request(_EMBEDDING, {"input": prompts})
        # With most kinds of pooling, a prompt has to fit one ubatch.
        if reply.status != HTTPStatus.OK and max(map(len, prompts)) > self._ubatch:
            return self.answer([prompt[: self._ubatch] for prompt in prompts])
        results = _in_order(expect_success(_EMBEDDING, reply))
        return [
            Answer(len(prompt), _begin(one["embedding"][-1]), repr(one["embedding"]))
            for prompt, one in zip(prompts, results, strict=True)
        ]


def _in_order(body: Any) -> list[Any]:
    return sorted(body if isinstance(body, list) else [body], key=lambda one: one.get("index", 0))


def _begin(vector: list[float | None]) -> str:
    """The server sends null for a number that is not finite."""
    shown = ("nan" if one is None else f"{one:.4f}" for one in vector[:_SHOWN_NUMBERS])
    return f"[{', '.join(shown)}, ...]"
