"""The language model that the operator has chosen."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pagelens_proto.channel import clean_key
from pagelens_proto.errors import SetupError


@dataclass(frozen=True)
class AskSettings:
    """With no `url`, pages are sent nowhere."""

    url: str = ""
    model: str = ""
    key: str = field(default="", repr=False)
    text_only: bool = False
    max_tokens: int = 1024
    seconds: float = 120  # of silence

    def check(self) -> None:
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
        except ValueError:
            valid = False
        if self.url and not valid:
            raise SetupError("--ask-url must be like http://HOST:8000/v1, with no password in it; correct it")
        if self.key:
            clean_key(self.key)
