"""Typed rows from a real embedded model."""

from dataclasses import dataclass
from typing import Literal

from notebook_chat import Session


@dataclass
class Review:
    mood: Literal["happy", "angry"]
    about_delivery: bool


def test_every_row_has_a_valid_value(tmp_path):
    reviews = ["I love it!", "It came a month late.", "Broken, and no refund.", "Quick and neat."]
    with Session(tmp_path / "chat.jsonl", model="local/smollm2-135m") as session:
        answers = session.map([f"Label this review: {each}" for each in reviews], schema=Review)
    assert [(each.error, type(each.value)) for each in answers] == [(None, Review)] * 4
