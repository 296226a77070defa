"""Objects under one prefix of an S3 bucket, and its failures as ours."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from io import BufferedReader, BytesIO
from typing import Any, BinaryIO

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from pagelens_proto.errors import SetupError, Unavailable

_CHUNK_BYTES = 2**20


class Bucket:
    """Keys and the region come from the usual AWS variables, files and roles."""

    def __init__(self, url: str, endpoint: str | None = None) -> None:
        if not (match := re.fullmatch(r"s3://([\w.-]+)(?:/([\w./-]*))?", url, re.ASCII)):
            raise SetupError("--bucket is not an S3 URL; write it as s3://BUCKET or s3://BUCKET/FOLDER")
        self._name, self._prefix = match[1], ((match[2] or "").strip("/") or "pagelens") + "/"
        # Many S3-compatible servers refuse the checksums that boto3 would add. All take Content-MD5.
        plain = {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
        config = Config(connect_timeout=3, max_pool_connections=64, **plain)
        try:
            session = boto3.Session()
            self._s3, self._brief = (
                session.client("s3", endpoint_url=endpoint, config=config.merge(patience))
                for patience in (
                    Config(read_timeout=30, retries={"mode": "standard", "total_max_attempts": 3}),
                    Config(read_timeout=5, retries={"mode": "standard", "total_max_attempts": 1}),
                )
            )
        except (BotoCoreError, ValueError) as error:
            raise SetupError(f"the settings of {url} are wrong ({error}); correct them") from error
        self._down: str | None = None

    def __str__(self) -> str:
        return f"the bucket {self.url('')} at {self._s3.meta.endpoint_url}"

    def url(self, key: str) -> str:
        return f"s3://{self._name}/{self._prefix}{key}"

    def close(self) -> None:
        self._s3.close()
        self._brief.close()

    def probe(self, key: str) -> bytes | None:
        """Read a small object, with little patience. While that fails, other calls fail at once."""
        try:
            with self._translated():
                found = self._get(self._brief, key)
                data: bytes | None = found.read() if found else None
        except Unavailable as error:
            self._down = str(error)
            raise
        self._down = None
        return data

    def put(self, key: str, file: BufferedReader | BytesIO) -> None:
        """In one request, which S3 allows up to 5 GB: a writer that dies then leaves no parts behind."""
        md5 = hashlib.file_digest(file, partial(hashlib.md5, usedforsecurity=False)).digest()
        file.seek(0)
        with self._calling():
            self._s3.put_object(**self._at(key), Body=file, ContentMD5=base64.b64encode(md5).decode())

    def read(self, key: str, into: BinaryIO | None = None) -> str | None:
        """The object's SHA-256, or None if there is no such object."""
        digest = hashlib.sha256()
        with self._calling():
            if (body := self._get(self._s3, key)) is None:
                return None
            with closing(body):
                for chunk in body.iter_chunks(_CHUNK_BYTES):
                    digest.update(chunk)
                    if into:
                        into.write(chunk)
        return digest.hexdigest()

    def delete(self, keys: Iterable[str]) -> None:
        """Not by DeleteObjects, which needs one of those checksums, and fails for some keys without raising."""
        with self._calling(), ThreadPoolExecutor(16, "bucket") as threads:
            list(threads.map(lambda key: self._s3.delete_object(**self._at(key)), keys))

    def listed(self, folder: str) -> Iterator[dict[str, float]]:
        """Up to a thousand keys at a time, each with when it was written."""
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=f"{self._prefix}{folder}/")
        with self._calling():
            for page in pages:
                found = page.get("Contents", ())
                yield {one["Key"].removeprefix(self._prefix): one["LastModified"].timestamp() for one in found}

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + key}

    def _get(self, s3: Any, key: str) -> Any:
        try:
            return s3.get_object(**self._at(key))["Body"]
        except s3.exceptions.NoSuchKey:
            return None

    def _calling(self) -> Any:
        if self._down:
            raise Unavailable(self._down, "NO_STORE")
        return self._translated()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except ClientError as error:  # its message may quote the key's id
            code = error.response.get("Error", {}).get("Code")
            raise Unavailable(f"{self} refuses ({code}); check that it exists, and the keys", "NO_STORE") from error
        except BotoCoreError as error:
            raise Unavailable(f"{self} is unavailable ({error})", "NO_STORE") from error
