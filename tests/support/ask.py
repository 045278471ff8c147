"""A --drive command: ask.py PORT LENGTH... sends prompts of those lengths, prints the answers."""

import http.client
import json
import sys


def post(port, path, body):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return json.load(response)


def ask(port, lengths):
    prompts = [
        [300 + (7 * position + 31 * index) % 200 for position in range(length)]
        for index, length in enumerate(lengths)
    ]
    settings = {"n_predict": 8, "temperature": 0, "ignore_eos": True, "cache_prompt": False}
    results = post(port, "/completion", {"prompt": prompts, **settings})
    results = results if isinstance(results, list) else [results]
    return [one["content"] for one in sorted(results, key=lambda one: one["index"])]


if __name__ == "__main__":
    print(json.dumps(ask(int(sys.argv[1]), map(int, sys.argv[2:]))))
