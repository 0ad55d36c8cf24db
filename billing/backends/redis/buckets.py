"""Accounts are hashed into buckets. A bucket's keys share a hash tag, so one script can change them all."""

import zlib
from itertools import count

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

COUNT = 64  # part of the stored format
BUCKETS = range(COUNT)


def _spread_tags() -> list[str]:
    """The least number whose slot lies in each 64th of the slots, so that shards get equal shares."""
    tags: dict[int, str] = {}
    numbers = map(str, count())
    while len(tags) < COUNT:
        tag = next(numbers)
        tags.setdefault(key_slot(tag.encode()) * COUNT // REDIS_CLUSTER_HASH_SLOTS, tag)
    return [tags[bucket] for bucket in BUCKETS]


TAGS = _spread_tags()
SLOTS = [key_slot(tag.encode()) for tag in TAGS]


def bucket_of(name: str) -> int:
    return zlib.crc32(name.encode()) % COUNT
