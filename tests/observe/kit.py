"""Requests, replies and scrapes for tests of what an operator sees."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.support.provider import Reply

CHAT = "/v1/chat/completions"


def chat(model="chat", content="Hello", **fields):
    return {"model": model, "messages": [{"role": "user", "content": content}], **fields}


def completion(prompt=10, output=2, cached=0, content="Hi", **options):
    choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    usage = {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    return Reply.json({"id": "c", "choices": [choice], "usage": usage}, **options)


def stream(first=0, middle=0):
    """Each pause is in seconds, or is an event."""
    word, stop, usage = (
        f"data: {json.dumps({'id': 'c', **frame})}\n\n".encode()
        for frame in (
            {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Hi"}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
            {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2}},
        )
    )
    return Reply([first, word, middle, stop, usage, b"data: [DONE]\n\n"], "text/event-stream")


class Scrape:
    def __init__(self, text):
        self.text = text
        self._samples = [each for family in text_string_to_metric_families(text) for each in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels."""
        named = (each for each in self._samples if each.name == f"tokentill_{name}")
        return sum(each.value for each in named if labels.items() <= each.labels.items())


async def scrape(session, url):
    async with session.get(f"{url}/metrics") as response:
        assert response.status == 200
        return Scrape(await response.text())
