"""Events in, primitives out: what each API's calls order."""
