"""A --drive command: server_chores.py PORT CHORE makes llama-server move its cache about."""

import sys

from ask import post

PROMPT = [300 + position for position in range(70)]


def complete(port, tokens):
    body = {"prompt": PROMPT, "n_predict": tokens, "temperature": 0, "ignore_eos": True}
    return post(port, "/completion", body | {"id_slot": 0})


def save_and_restore(port):
    complete(port, 1)
    saved = post(port, "/slots/0?action=save", {"filename": "slot.bin"})
    post(port, "/slots/0?action=erase", {})
    restored = post(port, "/slots/0?action=restore", {"filename": "slot.bin"})
    assert saved["n_saved"] == restored["n_restored"] >= len(PROMPT)
    complete(port, 4)


def shift_context(port):
    assert complete(port, 250)["tokens_predicted"] == 250


if __name__ == "__main__":
    globals()[sys.argv[2]](int(sys.argv[1]))
