"""What each call asks for, and how its caller and its provider misbehave. The seed decides all of it."""

import random
from dataclasses import dataclass

from tests.support.wire import WIRES, Said

RICH = [f"rich-{number}" for number in range(12)]
POOR = [f"poor-{number}" for number in range(6)]
LETTER = "~"  # all that the model says, so that output can be counted in any dialect
LETTERS_PER_TOKEN = 4
# What the provider does, and in how many calls of a hundred.
CONDUCTS = {"answers": 86, "dawdles": 2, "fails": 3, "fails once": 2, "drops": 1, "cuts": 5, "stalls": 1}


@dataclass(slots=True)
class Order:
    number: int
    account: str
    dialect: str  # the caller's
    model: str  # named after the provider's dialect
    stream: bool
    cap: int | None
    words: int
    said: Said
    conduct: str
    breaks: list[float]  # where the provider pauses, as shares of its reply; it cuts or stalls at the last
    patience: float | None  # the caller hangs up after this many seconds,
    enough: int | None  # or after this many letters

    @property
    def body(self):
        prompt = f"call {self.number}:" + " the" * self.words
        body = {"model": self.model, "stream": self.stream}
        if self.dialect == "responses":
            return body | {"input": prompt} | ({"max_output_tokens": self.cap} if self.cap else {})
        messages = [{"role": "user", "content": prompt}]
        return body | {"messages": messages} | ({"max_tokens": self.cap} if self.cap else {})


def draw_order(seed, number):
    dice = random.Random(f"{seed}:{number}")
    dialect, stream = dice.choice(["chat", "responses", "messages"]), dice.random() < 0.6
    words, output = dice.randint(10, 80), dice.randint(4, 24)
    cached = dice.choice([0, 0, words // 2])
    text = LETTER * LETTERS_PER_TOKEN * output
    return Order(
        number=number,
        account=dice.choice(POOR if dice.random() < 0.2 else RICH),
        dialect=dialect,
        model=dice.choice(list(WIRES)),
        stream=stream,
        cap=dice.randint(24, 64) if dialect == "messages" or dice.random() < 0.7 else None,
        words=words,
        said=Said(text, input=words + 6 - cached, cache_read=cached, output=output),
        conduct=dice.choices(list(CONDUCTS), list(CONDUCTS.values()))[0],
        breaks=sorted([dice.random(), dice.random()]),
        patience=dice.uniform(0.005, 0.1) if dice.random() < 0.04 else None,
        enough=dice.choice([1, len(text)]) if stream and dice.random() < 0.08 else None,
    )
