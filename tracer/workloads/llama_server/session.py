"""Sends prompts to a llama-server, and keeps its answers."""

from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, NamedTuple

from .client import LlamaClient, Reply
from .prompts import Capacity, new_tokens, prompt_text

_SHOWN_NUMBERS = 4

Prompts = list[list[int]]


class Answer(NamedTuple):
    prompt_tokens: int
    text: str
    numbers: str
    """All that the server computed besides: the tokens' probabilities, or the whole embedding."""


class Session:
    def __init__(
        self, client: LlamaClient, capacity: Capacity, answers: list[Answer], probabilities: bool
    ) -> None:
        self.client = client
        self.capacity = capacity
        self._answers = answers
        self._settings: dict[str, object] = {
            "n_predict": new_tokens(capacity),
            "n_probs": int(probabilities),
            "temperature": 0,
            "ignore_eos": True,
            "cache_prompt": False,
        }

    def prompts(self, lengths: list[int]) -> Prompts:
        """They differ from each other, and from those that have been answered."""
        return [self._tokenize(*one) for one in enumerate(lengths, len(self._answers))]

    def complete(self, prompts: Prompts, **settings: object) -> list[Any]:
        """Completes the prompts in one request, so the server batches them alike in every run."""

        def send(prompt: object) -> Reply:
            body = {"prompt": prompt, **self._settings, **settings}
            return self.client.request("/completion", body)

        reply = send(prompts)
        # Some builds fail on an answer that is not UTF-8, which a random model readily gives.
        if reply.status == HTTPStatus.INTERNAL_SERVER_ERROR and b"parse" in reply.data:
            self._settings["grammar"] = "root ::= [ -~]*"
            reply = send(prompts)
        if reply.status == HTTPStatus.BAD_REQUEST:  # It takes one prompt a request.
            with ThreadPoolExecutor(len(prompts)) as pool:
                results = [one.json() for one in pool.map(send, prompts)]
        else:
            results = _in_order(reply.json())
        self._answers += [
            Answer(len(prompt), one["content"], repr(one.get("completion_probabilities")))
            for prompt, one in zip(prompts, results, strict=True)
        ]
        return results

    def embed(self, prompts: Prompts) -> None:
        reply, ubatch = self.client.request("/embedding", {"input": prompts}), self.capacity.ubatch
        # With most kinds of pooling, a prompt has to fit one ubatch.
        if reply.status != HTTPStatus.OK and max(map(len, prompts)) > ubatch:
            self.embed([prompt[:ubatch] for prompt in prompts])
            return
        self._answers += [
            Answer(len(prompt), _abridge(one["embedding"][-1]), repr(one["embedding"]))
            for prompt, one in zip(prompts, _in_order(reply.json()), strict=True)
        ]

    def _tokenize(self, number: int, length: int) -> list[int]:
        body = {"content": prompt_text(number, length), "add_special": True}
        return list(self.client.request("/tokenize", body).json()["tokens"][:length])


def _in_order(body: Any) -> list[Any]:
    return sorted(body if isinstance(body, list) else [body], key=lambda one: one.get("index", 0))


def _abridge(vector: list[float | None]) -> str:
    """An embedding's first numbers. The server sends null for one that is not finite."""
    shown = ("nan" if one is None else f"{one:.4f}" for one in vector[:_SHOWN_NUMBERS])
    return f"[{', '.join(shown)}, ...]"
