"""One module a topic, each with a list named `ROWS`; `harness.py` says how to write one."""
