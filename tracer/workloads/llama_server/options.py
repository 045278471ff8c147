"""A running llama-server's settings: its config.ini, then its environment, then its arguments."""

import csv
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from ...errors import WorkloadError
from ...process_tree import arguments_of, environment_of
from .config import config_of, path_as, read_as

# Each option's environment variable, and then its flags.
API_KEY = "LLAMA_API_KEY", "--api-key"
API_KEY_FILE = "LLAMA_ARG_API_KEY_FILE", "--api-key-file"
API_PREFIX = "LLAMA_ARG_API_PREFIX", "--api-prefix"
BATCH = "LLAMA_ARG_BATCH", "-b", "--batch-size"
CERTIFICATE = "LLAMA_ARG_SSL_CERT_FILE", "--ssl-cert-file"
CONTEXT_SHIFT = "LLAMA_ARG_CONTEXT_SHIFT", "--context-shift"
DRAFT_MODEL = "LLAMA_ARG_SPEC_DRAFT_MODEL", "-md", "--model-draft", "--spec-draft-model"
EMBEDDINGS = "LLAMA_ARG_EMBEDDINGS", "--embedding", "--embeddings"
SLOT_FOLDER = "LLAMA_ARG_SLOT_SAVE_PATH", "--slot-save-path"
SPECULATION = "LLAMA_ARG_SPEC_TYPE", "--spec-type"
UBATCH = "LLAMA_ARG_UBATCH", "-ub", "--ubatch-size"

Option = tuple[str, ...]


class ServerOptions:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._arguments = arguments_of(pid)
        self._environment = environment_of(pid)
        self._config = config_of(pid, self._environment)

    def get(self, option: Option) -> str:
        return next(reversed(self._values(option)), "")

    def number(self, option: Option, default: int) -> int:
        """The number that the value begins with: llama.cpp ignores what follows the digits."""
        digits = re.match(r"\s*[+-]?\d+", self.get(option))
        return int(digits[0]) if digits else default

    def is_on(self, option: Option) -> bool:
        """In config.ini, llama.cpp turns a switch on whatever its value, even with `false`."""
        variable, *flags = option
        value = self._environment.get(variable, "").lower()
        return (
            bool(self._configured(option))
            or value in ("1", "true", "on", "enabled")
            or any(word.replace("_", "-") in flags for word in self._arguments)
        )

    def path(self, option: Option) -> Path | None:
        """Where we can find the file or folder that the option names."""
        return path_as(self._pid, name) if (name := self.get(option)) else None

    def keys(self) -> list[str]:
        """The API keys to try. Builds differ in how commas and quotes separate several."""
        keys = []
        for given in reversed(self._values(API_KEY)):
            keys += [given, given.split(",")[0]]
            with suppress(csv.Error):
                keys += next(csv.reader([given]))
        for file in filter(None, reversed(self._values(API_KEY_FILE))):
            try:
                lines = read_as(self._pid, file).splitlines()
            except OSError as error:
                if any(keys):
                    continue
                raise WorkloadError(f"the key file cannot be read: {error.strerror}") from error
            keys += [line for line in lines if line and not line.startswith("#")][:1]
        return [key for key in dict.fromkeys(keys) if key]

    def _values(self, option: Option) -> list[str]:
        """The option's values, in the order in which the server has applied them."""
        variable, *flags = option
        values = self._configured(option)
        if variable in self._environment:
            values.append(self._environment[variable])
        for word, following in pairwise([*self._arguments, ""]):
            flag, equals, attached = word.partition("=")
            if flag.replace("_", "-") in flags:
                values.append(attached if equals else following)
        return values

    def _configured(self, option: Option) -> list[str]:
        """Of several spellings in one section, llama.cpp takes the last in sorted order."""
        keys = sorted(name.lstrip("-") for name in option)
        values = []
        for section in self._config:
            values += [section[key] for key in keys if key in section][-1:]
        return values
