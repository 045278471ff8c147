"""Measures work in calls, which unlike time does not depend on the machine."""


def count_calls(monkeypatch, owner, name):
    """A list that grows by one with each call of the owner's function."""
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or real(*given))
    return calls
