"""Records to JSON Lines."""

from __future__ import annotations

from typing import BinaryIO

from .._contents import contents_of
from .._files import Files, Settings
from .._jsonl import Encoder
from .._passes import sound_jobs
from .._sources import Source
from .request import Request


def write_json(request: Request, sources: list[Source], file: BinaryIO) -> int:
    encoder, records = Encoder(), 0
    for job in sound_jobs(Files(sources, Settings())):
        for payload in job.payloads(False):
            file.write(f"{encoder.line(payload, contents_of(payload, request.keys))}\n".encode())
        records += len(job)
        request.advance(len(job))
    return records
