"""ask_models.py PORT PROMPT MODEL... sends one prompt to each model of a router."""

import sys

from ask import post

for model in sys.argv[3:]:
    post(int(sys.argv[1]), "/completion", {"model": model, "prompt": sys.argv[2], "n_predict": 2})
