"""The tie between a collection and the pool that embeds for it."""

from pagelens_gateway.access import current_grant
from pagelens_gateway.fleet.fleet import Fleet
from pagelens_gateway.fleet.pool import Pool
from pagelens_gateway.index.store import Binding
from pagelens_gateway.keys import Role
from pagelens_proto.errors import Conflict


async def pool_for(fleet: Fleet, collection: str, binding: Binding | None, model: str = "") -> Pool:
    """An existing collection's model always wins. `model` chooses for a new one."""
    if binding is None:
        return await fleet.choose(model, may_load=current_grant().role is Role.admin)
    if not binding.fingerprint:
        raise Conflict(f"collection {collection!r} holds {binding}; send vectors, or use another collection")
    return await fleet.choose(binding.model, binding.fingerprint)


def binding_of(pool: Pool) -> Binding:
    return Binding(pool.model.width, pool.model.name, pool.model.fingerprint, pool.model.max_pixels > 0)
