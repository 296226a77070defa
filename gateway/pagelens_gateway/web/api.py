"""Each RPC as an HTTP operation, served by the same method of the service."""

import hashlib
import re
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any
from urllib.parse import unquote

from aiohttp import web
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass

from pagelens_gateway.service import SERVICE, GatewayService
from pagelens_gateway.web import bodies, parameters, replies
from pagelens_gateway.web.messages import fill
from pagelens_proto.errors import InvalidInput
from pagelens_proto.v1 import gateway_pb2 as pb

UPLOAD, PAGE_IMAGE = SERVICE.methods_by_name["Upload"], SERVICE.methods_by_name["GetPageImage"]
# A document is imported as a stream of messages, and a request here holds one.
METHODS = [method for method in SERVICE.methods if method.name not in ("ExportDocument", "ImportDocument")]
PICTURE_PATH, PASSWORD_HEADER = "/v1/page.jpg", "X-Pdf-Password"
# Their replies can run to many megabytes, so they are written off the event loop.
_LARGE = {"Embed", "GetPage", "ListDocuments", "Check"}


def path_of(method: MethodDescriptor) -> str:
    return "/v1/" + re.sub(r"(?<=.)(?=[A-Z])", "-", method.name).lower()


class Api:
    def __init__(self, service: GatewayService, room: bodies.Bodies) -> None:
        self._service, self._bodies = service, room

    async def call(self, method: MethodDescriptor, request: web.Request) -> web.StreamResponse:
        def convert(given: object) -> Any:
            fill(message := GetMessageClass(method.input_type)(), given)
            return message

        serve = getattr(self._service, method.name)
        if method is UPLOAD:
            return await _stream(method, request, serve(_upload(request)))
        async with self._bodies.json(request, convert) as message:
            if method.server_streaming:
                return await _stream(method, request, serve(message))
            reply = await serve(_alone(message) if method.client_streaming else message)
            return await replies.whole(reply, method.name in _LARGE or len(getattr(reply, "hits", ())) > 100)

    async def picture(self, request: web.Request) -> web.StreamResponse:
        parameters.fill_from_url(message := pb.GetPageImageRequest(), request, parameters.PAGE_IMAGE)
        if not (jpeg := (await self._service.GetPageImage(message)).jpeg):
            return web.Response(status=204)
        # A browser may keep the picture, but must ask before each use, and by now the caller has been checked.
        tag = hashlib.sha256(jpeg).hexdigest()[:32]
        headers = {"ETag": f'"{tag}"', "Cache-Control": "private, no-cache", "Vary": "Authorization, X-Groups"}
        if any(one.value == tag for one in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        return web.Response(body=jpeg, content_type="image/jpeg", headers=headers)


async def _stream(method: MethodDescriptor, request: web.Request, messages: AsyncGenerator[Any]) -> web.StreamResponse:
    """A line for each message if the caller asks for that, and otherwise one object at the end."""
    async with aclosing(messages):
        if method.name == "Backup" or replies.LINES in request.headers.get("Accept", ""):
            return await replies.lines(request, messages, skip_repeats=method is UPLOAD)
        answer, pieces = pb.AskResponse(), []
        async for last in messages:
            if isinstance(last, pb.AskResponse):
                answer.MergeFrom(last)
                pieces.append(last.text)
        answer.text = "".join(pieces)
        return await replies.whole(answer if pieces else last)


async def _alone(message: Any) -> AsyncIterator[Any]:
    yield message


async def _upload(request: web.Request) -> AsyncIterator[pb.UploadRequest]:
    if request.content_length is None and request.body_exists:
        raise InvalidInput("an upload needs a Content-Length; send the file's size")
    if request.content_type == "multipart/form-data":
        raise InvalidInput("the body must be the file itself, not a form; with curl, use --data-binary @FILE")
    header = (first := pb.UploadRequest()).header
    parameters.fill_from_url(header, request, parameters.UPLOAD)
    if not (header.target.document or header.filename):
        raise InvalidInput("the upload has no name; give the parameter document or filename")
    header.target.document = header.target.document or f"upload-{secrets.token_hex(6)}/{header.filename}"
    header.size = request.content_length or 0
    header.password = unquote(request.headers.get(PASSWORD_HEADER, "")).encode(errors="replace").decode()
    # Neither curl nor a page on plain HTTP can hash a file first. No stored file has this digest, so the bytes are
    # read, and the header gets their own before the stream ends, which is when the two are compared.
    digest = None if header.sha256 else hashlib.sha256()
    header.sha256 = header.sha256 or "0" * 64
    yield first
    async for chunk in bodies.chunks(request):
        if digest:
            digest.update(chunk)
        yield pb.UploadRequest(chunk=chunk)
    if digest:
        header.sha256 = digest.hexdigest()
