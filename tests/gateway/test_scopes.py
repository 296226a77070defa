"""A call may narrow its key's groups, and never widen them."""

from contextvars import copy_context

from pagelens_gateway.access import Access
from pagelens_gateway.keys import Grant, Keyring
from pagelens_proto.serving import calls


def test_a_call_reads_as_the_groups_that_both_its_key_and_its_end_user_have():
    def groups():
        calls.identity.set(Grant(groups=frozenset({"legal", "sales"})))
        calls.headers.set({"x-groups": '["legal", "board"]'})
        return Access(Keyring(None, None)).reading("c")[1].groups

    assert copy_context().run(groups) == {"legal"}
