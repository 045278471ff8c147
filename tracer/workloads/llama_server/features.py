"""The rounds for features that ordinary prompts leave idle. Each returns what it could not test."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

from .client import Reply
from .options import CONTEXT_SHIFT, DRAFT_MODEL, EMBEDDINGS, SLOT_FOLDER, SPECULATION, ServerOptions
from .prompts import MAX_PROMPT_TOKENS, new_tokens, plan_rounds
from .session import Session

Round = tuple[str, Callable[[Session], str | None]]
"""A title, and the function that sends it."""

_LONG_ANSWER = 48
_ENOUGH_DRAFTED = 16


def feature_rounds(options: ServerOptions) -> list[Round]:
    """Those that the server's options ask for."""
    rounds: list[Round] = []
    if options.get(DRAFT_MODEL) or options.get(SPECULATION) not in ("", "none"):
        rounds.append(("long answers, for drafts", _draft))
    if folder := options.path(SLOT_FOLDER):
        rounds.append(("saving and restoring a slot", partial(_restore_slot, folder)))
    if options.is_on(CONTEXT_SHIFT):
        rounds.append(("an answer past the end of the context", _shift_context))
    return [] if options.is_on(EMBEDDINGS) else rounds


def _draft(session: Session) -> str | None:
    lengths = plan_rounds(session.capacity)[0][:2]
    # Half of its share of the context leaves a slot room for the prompt and a draft.
    tokens = max(1, min(_LONG_ANSWER, session.capacity.context // 4))
    # Older builds draft only for a cached prompt, and take their thresholds from the request.
    eager = {"cache_prompt": True, "speculative.p_min": 0, "speculative.n_min": 0}
    results = session.complete(session.prompts(lengths), n_predict=tokens, **eager)
    drafted = sum(one.get("timings", {}).get("draft_n", 0) for one in results)
    if drafted < _ENOUGH_DRAFTED:
        return (
            f"the server drafted only {drafted} tokens of two long answers; "
            "with a draft model or MTP, give it --draft-p-min 0"
        )
    return None


def _restore_slot(folder: Path, session: Session) -> str | None:
    """Fills the first slot, saves and erases it, restores it, and goes on with its prompt."""
    (prompt,) = session.prompts(plan_rounds(session.capacity)[-1])
    name = f"hazard-trace-{secrets.token_hex(8)}.slot"

    def send(action: str) -> Reply:
        return session.client.request(f"/slots/0?action={action}", {"filename": name})

    # With one new token the slot holds just the prompt, so a recurrent model can go on from it.
    session.complete([prompt[:-1]], id_slot=0, cache_prompt=True, n_predict=1)
    try:
        if (status := send("save").status) != HTTPStatus.OK:
            return f"no slot was saved or restored: the server answered {status} to saving one"
        send("erase").json()
        send("restore").json()
    finally:
        with suppress(OSError):
            (folder / name).unlink()
    session.complete([prompt], id_slot=0, cache_prompt=True)
    return None


def _shift_context(session: Session) -> str | None:
    context, tokens = session.capacity.context, new_tokens(session.capacity)
    if context > MAX_PROMPT_TOKENS:
        return f"the context was not shifted; give the server -c {MAX_PROMPT_TOKENS} or less"
    prompts = session.prompts([context - tokens - 2])
    (result,) = session.complete(prompts, n_predict=3 * tokens)
    if result["tokens_predicted"] < 3 * tokens:
        return "the server stopped at the end of the context, and did not shift it"
    return None
