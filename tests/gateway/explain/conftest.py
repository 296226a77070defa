from tests.gateway.web.sites import keyed, lens, site, stack  # noqa: F401
