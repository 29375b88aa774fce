"""Records to JSON Lines."""

from __future__ import annotations

from typing import BinaryIO

from ..._storage.files import Files, Settings
from ..._storage.sources import Source
from ..tools.contents import contents_of
from ..tools.jsonl import Encoder
from ..tools.passes import sound_jobs
from .request import Request


def write_json(request: Request, sources: list[Source], file: BinaryIO) -> int:
    encoder, records = Encoder(), 0
    for job in sound_jobs(Files(sources, Settings())):
        for payload in job.payloads(False):
            file.write(f"{encoder.line(payload, contents_of(payload, request.keys))}\n".encode())
        records += len(job)
        request.advance(len(job))
    return records
