"""The client's operations. `Client` runs these same coroutines without an event loop."""

from pagelens.operations.care import CareOperations
from pagelens.operations.documents import DocumentOperations
from pagelens.operations.queries import QueryOperations


class AsyncClient(DocumentOperations, QueryOperations, CareOperations):
    """A connection to the gateway at `gateway`, or else to that of the folder `data`, started if need be.

    `collection` is the default for every call, and `model`, `storage` and `pool` shape new collections. `timeout`, in
    seconds, bounds each short call with its retries; calls that take any amount of input have none unless given one.
    `gateway`, `data`, `collection`, `api_key` and the TLS settings default to their PAGELENS_ variables, as in the CLI.
    Any certificate turns TLS on.
    """
