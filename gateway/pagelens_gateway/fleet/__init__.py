"""Getting inputs embedded by pods that come, go and fail.

`work`, `backlog`, `health`, `endpoint`, `pool` and `blame` decide everything, and have no socket or clock: they
are told the time. `dispatcher` carries the decisions out over each `link`, and `fleet` is what callers use.
"""
